"""Training steps of a ResNet with random weights, while another stream fetches the next batch."""

import json
import sys
import time
from pathlib import Path

import timm
import torch
from torch.nn import functional

CLASSES, BATCH, SIDE, STEPS = 100, 16, 128, 5


def main(name: str) -> None:
    torch.manual_seed(1)
    model = timm.create_model(name, num_classes=CLASSES)
    model = model.cuda().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images = torch.randint(256, (BATCH, 3, SIDE, SIDE), dtype=torch.uint8).pin_memory()
    labels = torch.randint(CLASSES, (BATCH,)).cuda()
    side = torch.cuda.Stream()

    def fetch() -> torch.Tensor:
        with torch.cuda.stream(side):
            batch = images.cuda(non_blocking=True).float().div_(255)
            return batch.contiguous(memory_format=torch.channels_last)

    losses, upcoming = [], fetch()
    start = time.monotonic()
    for step in range(STEPS):
        torch.cuda.current_stream().wait_stream(side)
        batch = upcoming
        batch.record_stream(torch.cuda.current_stream())
        upcoming = fetch()
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
        if step == 0:
            torch.cuda.current_stream().synchronize()
            Path("first_step_s").write_text(f"{time.monotonic() - start:.2f}")
    results = torch.stack(losses).tolist()
    assert results[-1] < results[0], results
    Path("results.json").write_text(json.dumps(results))
    print("ok")


if __name__ == "__main__":
    main(sys.argv[1])
