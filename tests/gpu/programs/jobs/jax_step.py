"""Training steps of a small transformer in JAX, each on a batch that comes from the host."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import optax
from jax import numpy as jnp

WORDS, WIDTH, HEADS, LENGTH, BATCH, STEPS = 1024, 256, 4, 128, 16, 8
Weights = list[jax.Array]


def loss_of(weights: Weights, text: jax.Array) -> jax.Array:
    embedding, attend, widen, narrow = weights
    state = embedding[text]
    heads = (jax.nn.standardize(state) @ attend).reshape(BATCH, LENGTH, 3, HEADS, -1)
    mixed = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2), is_causal=True)
    state += mixed.reshape(state.shape)
    state += jax.nn.gelu(state @ widen) @ narrow
    guesses, following = state @ embedding.T, jnp.roll(text, -1, 1)
    return optax.softmax_cross_entropy_with_integer_labels(guesses, following).mean()


def main() -> None:
    # Other tests use the GPU too.
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.1"
    random = np.random.default_rng(1)
    shapes = [(WORDS, WIDTH), (WIDTH, 3 * WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    weights = [jnp.asarray(random.normal(0, 0.05, shape), jnp.float32) for shape in shapes]
    text = random.integers(WORDS, size=(BATCH, LENGTH))
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))

    @jax.jit
    def step(
        weights: Weights, state: optax.OptState, text: jax.Array
    ) -> tuple[Weights, optax.OptState, jax.Array]:
        loss, gradients = jax.value_and_grad(loss_of)(weights, text)
        updates, state = optimiser.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, loss

    state, losses = optimiser.init(weights), []
    for _ in range(STEPS):
        weights, state, loss = step(weights, state, jax.device_put(text))
        losses.append(loss)
    results = [float(loss) for loss in losses]
    assert results[-1] < results[0], results
    Path("results.json").write_text(json.dumps(results))
    print("ok")


if __name__ == "__main__":
    main()
