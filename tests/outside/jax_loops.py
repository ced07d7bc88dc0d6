"""Loops in JAX. usage: jax_loops.py healthy | queued | new_jit | shapes | eager"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 30


def loss(weights: jax.Array, batch: jax.Array) -> jax.Array:
    return jnp.tanh(batch @ weights).mean()


@jax.jit
def update(weights: jax.Array, batch: jax.Array) -> jax.Array:
    return weights - 0.1 * jax.grad(loss)(weights, batch)


@jax.jit
def evaluate(weights: jax.Array, batch: jax.Array) -> jax.Array:
    return loss(weights, batch)


scene = sys.argv[1]
weights = jnp.asarray(np.eye(256, dtype=np.float32))
batch = np.ones((2048, 256), np.float32)
for step in range(STEPS):
    if scene == "new_jit":
        weights = jax.jit(lambda old: update(old, batch[:8]))(weights)  # a new jit
    elif scene == "shapes":
        weights = update(weights, batch[: 1 + step])  # a new shape
    elif scene == "eager":
        weights = update(weights, batch[:8])
        jnp.tanh(batch[: 1 + step]).block_until_ready()  # outside jit
    else:
        weights = update(weights, batch)
    if scene != "queued" or step % 10 == 9:
        weights.block_until_ready()
    if scene == "healthy" and step == STEPS // 2:
        print(float(evaluate(weights, batch)))
