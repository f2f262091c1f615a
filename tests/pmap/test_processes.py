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


    def results():
        rank = jax.process_index()
        x = np.arange(1.0, 3.0) + 10 * rank
        one_per_host = [jax.local_devices(process)[0] for process in range(2)]
        keys = jax.random.split(jax.random.key(rank), 2)
        return {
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
    try:
        jax.grad(lambda w: module.shard_map_rows(
            lambda x: x * w, "i", in_specs=jax.P("i"), out_specs=jax.P("i")
        )(jax.numpy.ones(2)).sum())(1.0)
    except ValueError as error:
        found.append(str(error))
    print(json.dumps(found))
"""


def test_each_process_gets_what_pmap_gave_it():
    write(SITES)
    made, reasons = rewrite_project("pmap-to-shard-map")
    assert (len(made), reasons) == (5, [])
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
        before, after, complaint = json.loads(output.splitlines()[-1])
        assert after == before
        assert (after["train"][0], after["hosts"], after["local"]) == ([26, 26], [12], [local] * 2)
        assert "pass traced values as arguments" in complaint
