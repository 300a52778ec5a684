"""Data-parallel training steps over NCCL, with all ranks on one GPU. Run it with torchrun."""

import json
import os
from pathlib import Path

import torch
from torch import distributed, nn

WORDS, WIDTH, BATCH, STEPS = 1024, 512, 4096, 4


def main() -> None:
    rank = int(os.environ["RANK"])
    # NCCL refuses two ranks on one GPU, unless it takes them to be on two machines.
    os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    distributed.init_process_group("nccl", device_id=torch.device("cuda", 0))
    torch.manual_seed(1)
    layers = [nn.Embedding(WORDS, WIDTH), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).cuda(), bucket_cap_mb=1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
    text = (torch.randint(WORDS, (BATCH,)).cuda() + rank) % WORDS
    losses = []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(text), text)
        loss.backward()
        optimiser.step()
        distributed.all_reduce(loss.detach(), distributed.ReduceOp.AVG)
        losses.append(loss.item())
    distributed.destroy_process_group()
    assert losses[-1] < losses[0], losses
    if rank == 0:
        Path("results.json").write_text(json.dumps(losses))
        print("ok")


if __name__ == "__main__":
    main()
