"""Two processes on loopback, each with two devices."""

import json
import os
import socket
import subprocess
import sys

from support import rewrite_project, write

SITES = """
    import jax
    import jax.numpy as jnp
    import numpy as np


    def step(w, x, key):
        gradient = jax.grad(lambda w: jnp.sin(x * w).sum())(w)
        noise = jax.random.normal(key)
        return jax.lax.psum(x, "i"), jax.lax.pmean(gradient, "i"), jax.lax.axis_index("i") + noise


    train = jax.pmap(step, "i", in_axes=(None, 0, 0), out_axes=(0, None, 0))
    total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i", donate_argnums=0)


    def descend(w, x, key):
        gradient = jax.lax.pmean(jax.grad(lambda w: jnp.sin(x * w).sum())(w), "i")
        key, noise = jax.random.split(key)
        return w - gradient, key, jax.lax.psum(jax.random.normal(noise) + x.sum(), "i")


    def fit(x, key):
        update = jax.pmap(descend, "i")
        w = jnp.stack([jnp.ones(())] * jax.local_device_count())
        keys, losses = jax.random.split(key, jax.local_device_count()), []
        for _ in range(3):
            w, keys, loss = update(w, x.reshape(jax.local_device_count(), -1, *x.shape[1:]), keys)
            losses.append(float(loss[0]))
        return np.float32(float(w[0])), np.array(losses), jax.random.key_data(keys[1])


    def results():
        rank = jax.process_index()
        x = np.arange(1.0, 3.0) + 10 * rank
        one_per_host = [jax.local_devices(process)[0] for process in range(2)]
        keys = jax.random.split(jax.random.key(rank), 2)
        return {
            "native": fit(np.arange(4.0) + rank, jax.random.key(rank)),
            "again": total(total(x)),
            "train": train(0.5, x, keys),
            "hosts": jax.pmap(lambda x: jax.lax.psum(x, "i"), "i", devices=one_per_host)(x[:1]),
            "local": jax.pmap(lambda x: jax.lax.psum(x, "i"), "i", devices=jax.local_devices())(x),
            "scalar's type": jax.pmap(jnp.multiply, in_axes=(0, None))(x.astype("float16"), 0.1),
            "under jit": jax.jit(total)(x),
        }
"""
DRIVER = """
    import json
    import sys

    import jax

    # Before JAX is set up, which fails if importing them starts the backend.
    import module
    import original

    jax.config.update("jax_num_cpu_devices", 2)
    _, address, rank = sys.argv
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
    found = jax.tree.map(lambda x: x.tolist(), [original.results(), module.results()])
    print(json.dumps(found))
"""


def test_each_process_gets_what_pmap_gave_it():
    write(SITES)
    made, reasons = rewrite_project("pmap-to-shard-map")
    assert sum(bool(one.regions[0].layouts) for one in made) == 1
    assert (len(made), reasons) == (6, [])
    write(SITES, "original.py")
    write(DRIVER, "driver.py")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    processes = [
        subprocess.Popen(
            [sys.executable, "driver.py", address, str(rank)],
            stdout=subprocess.PIPE,
            env={**environment, "JAX_PLATFORMS": "cpu"},
        )
        for rank in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    for output, local in zip(outputs, (3, 23), strict=True):
        before, after = json.loads(output.splitlines()[-1])
        assert after == before
        assert (after["train"][0], after["hosts"], after["local"]) == ([26, 26], [12], [local] * 2)
        assert len(set(after["native"][1])) == 3
