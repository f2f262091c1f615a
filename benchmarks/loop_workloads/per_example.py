"""An eager two-layer network, applied to 512 examples one at a time."""

import jax
import jax.numpy as jnp


def predict(params, x):
    return jnp.tanh(jnp.tanh(x @ params[0]) @ params[1])


def loop(params: tuple, xs: jax.Array):
    outputs = []
    for x in xs:
        outputs.append(predict(params, x))
    return jnp.stack(outputs)


def tuned(params, xs):
    return jax.vmap(predict, in_axes=(None, 0))(params, xs)


def arguments(normal):
    return (normal(64, 64), normal(64, 8)), normal(512, 64)


if __name__ == "__main__":
    loop((jnp.eye(2), jnp.eye(2)), jnp.arange(10.0).reshape(5, 2) / 9)
