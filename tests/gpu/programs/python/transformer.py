"""Training steps of a small transformer under torch.compile. Writes results.json."""

import json
from pathlib import Path

import torch
from torch.nn import functional

WORDS, WIDTH, HEADS, LENGTH, BATCH, STEPS = 256, 64, 2, 64, 8, 3


def loss_of(weights: list[torch.Tensor], text: torch.Tensor) -> torch.Tensor:
    embedding, attend, widen, narrow = weights
    state = functional.embedding(text, embedding)
    heads = (functional.layer_norm(state, [WIDTH]) @ attend).unflatten(2, (3, HEADS, -1))
    query, key, value = heads.permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    state = state + mixed.transpose(1, 2).flatten(2)
    state = state + functional.gelu(state @ widen) @ narrow
    guesses = (state @ embedding.T).flatten(0, 1)
    return functional.cross_entropy(guesses, text.roll(-1, 1).flatten())


def main() -> None:
    torch.manual_seed(1)
    shapes = [
        (WORDS, WIDTH),
        (WIDTH, 3 * WIDTH),
        (WIDTH, 4 * WIDTH),
        (4 * WIDTH, WIDTH),
    ]
    weights = [(torch.randn(shape) / 8).cuda().requires_grad_() for shape in shapes]
    text = torch.randint(WORDS, (BATCH, LENGTH)).cuda()
    optimiser = torch.optim.SGD(weights, lr=0.1)
    compiled = torch.compile(loss_of, fullgraph=True)
    losses = []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = compiled(weights, text)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0], losses
    gradients = [weight.grad.norm().item() for weight in weights]
    Path("results.json").write_text(json.dumps(losses + gradients))
    print("ok")


if __name__ == "__main__":
    main()
