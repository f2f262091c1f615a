"""Signal statistics. Nothing calls these, so isomod has to make up their inputs."""

import jax
import jax.numpy as jnp


def energy(frames):
    """The energy of each frame; frames is [n, 8]."""
    return jax.jit(jax.vmap(lambda frame: jnp.sum(frame**2)))(frames)


def tail_means(series, longest=3):
    means = []
    for length in range(1, longest + 1):
        # Hoisting this would freeze `length` at 1, so isomod reports it and leaves it alone.
        means.append(jax.jit(lambda values: values[-length:].mean())(series))
    return means
