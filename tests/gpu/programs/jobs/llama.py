"""Training steps of a small Llama with random weights: `eager`, `compile` or `graphs`."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

WORDS, BATCH, LENGTH, WARM_UP, STEPS = 4096, 8, 256, 2, 6


def captured(step: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    def replay() -> torch.Tensor:
        graph.replay()
        return loss

    return replay


def main(mode: str) -> None:
    torch.manual_seed(1)
    config = LlamaConfig(
        vocab_size=WORDS,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=2,
        num_attention_heads=8,
        use_cache=False,
    )
    model = LlamaForCausalLM(config).cuda()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3, capturable=True)
    text = torch.randint(WORDS, (BATCH, LENGTH)).cuda()
    mask = torch.ones(BATCH, 1, LENGTH, LENGTH, dtype=torch.bool, device="cuda").tril()
    forward = torch.compile(model) if mode == "compile" else model

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = forward(text, attention_mask=mask, labels=text).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        return loss.detach()

    run = captured(step) if mode == "graphs" else step
    start = time.monotonic()
    losses = [run().item()]
    Path("first_step_s").write_text(f"{time.monotonic() - start:.2f}")
    losses += [run().item() for _ in range(STEPS - 1)]
    assert losses[-1] < losses[0], losses
    Path("results.json").write_text(json.dumps(losses))
    print("ok")


if __name__ == "__main__":
    main(sys.argv[1])
