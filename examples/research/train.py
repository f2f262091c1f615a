"""Fits a small network to a noisy sine, as a first draft would."""

import sys

import jax
import jax.numpy as jnp
import numpy as np


def predict(params, x):
    return jnp.tanh(x @ params["hidden"] + params["bias"]) @ params["out"]


def loss(params, x, y):
    return jnp.mean((predict(params, x) - y) ** 2)


def train(x, y, rng, steps):
    shapes = {"hidden": (1, 16), "bias": (16,), "out": (16, 1)}
    params = {name: jnp.asarray(0.5 * rng.normal(size=shape)) for name, shape in shapes.items()}
    for step in range(steps):
        rows = rng.integers(0, len(x), 32)
        value, grads = jax.value_and_grad(loss)(params, x[rows], y[rows])
        rate = 0.05 / (1 + step / 500)
        params = jax.tree.map(lambda p, g, rate=rate: p - rate * g, params, grads)
        if step % 300 == 0:
            print(f"step {step}: loss {value:.3f}")
    return params


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    inputs = generator.uniform(-2, 2, (512, 1)).astype("float32")
    targets = np.sin(2 * inputs) + generator.normal(0, 0.1, inputs.shape).astype("float32")
    fitted = train(inputs, targets, generator, int(sys.argv[1]) if sys.argv[1:] else 1500)
    print(f"final loss {loss(fitted, inputs, targets):.3f}")
