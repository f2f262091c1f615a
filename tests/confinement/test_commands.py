"""What a user of `fix`, `verify` and their own codemods sees of the confinement."""

import socket
from pathlib import Path

import pytest
from confinement_support import System, state_of
from planting import plant, verify
from support import write

from isomod import IsomodError, Settings, Verdict
from isomod.verify.confinement import seatbelt
from isomod.verify.confinement.choice import Confinement
from isomod.verify.confinement.plan import Plan

TRAINING = """
    import sys
    import jax, jax.numpy as jnp, numpy as np

    x = jnp.arange(4.0)
    for rate in (0.5, 0.25, 0.125):
        step = jax.jit(lambda v: v - rate * jnp.tanh(v))
        for folder in sys.argv[1:]:
            np.save(f"{folder}/checkpoint.npy", x)
        x = step(x)
"""
FIX = ("fix", "--diff", "--no-cache", "--select", "jit-in-loop")


def test_a_script_that_saves_checkpoints_is_verified_and_leaves_none(project, outside):
    write(TRAINING)
    before = state_of(project, outside)
    done = System("overlay").available().isomod(*FIX, "--run", f"python module.py . {outside}")
    assert "1 would be fixed" in done.stderr
    assert f"python module.py . {outside}" in "".join(done.stderr.split("\n"))
    assert state_of(project, outside) == before


def test_a_refused_write_names_the_option_that_opens_it(outside):
    write(TRAINING.replace("    x = jnp", "    open(sys.argv[1] + '/log', 'w')\n    x = jnp"))
    system, command = System("landlock").available(), f"python module.py {outside}"
    assert "--allow-write" in system.isomod(*FIX, "--run", command).stderr
    assert not (outside / "log").exists()
    opened = system.isomod(*FIX, "--run", command, "--allow-write", str(outside))
    assert "1 would be fixed" in opened.stderr


def test_a_run_that_needs_the_network_says_so():
    with socket.create_server(("127.0.0.1", 0)) as server:
        write(f"import socket\nx = socket.create_connection({server.getsockname()}) and 1.5 * 2\n")
        rewrite, run = plant("1.5 * 2", "2 * 1.5"), ("python module.py",)
        assert "--allow-network" in verify(rewrite, run=run).reason
        assert verify(rewrite, run=run, allow_network=True).verdict is Verdict.IDENTICAL


def test_without_confinement_no_code_starts_until_the_user_says_so(outside):
    write(TRAINING)
    system, run = System("none").available(), ("--run", f"python module.py {outside}")
    refused = system.isomod(*FIX, *run)
    assert refused.returncode == 2
    assert "--unconfined" in refused.stderr
    assert "unshare" in refused.stderr
    assert not (outside / "checkpoint.npy").exists()
    assert "1 would be fixed" in system.isomod(*FIX, *run, "--unconfined").stderr


def test_a_codemod_of_the_users_is_confined(mechanism, project, outside):
    write("x = 1\n")
    write(
        f"""
        import contextlib, libcst
        class Careless(libcst.CSTTransformer):
            def visit_Module(self, node):
                print("visited")
                for path in ({str(outside / "notes")!r}, "module.py"):
                    with contextlib.suppress(OSError):
                        open(path, "w")
        """,
        "mods.py",
    )
    before = state_of(project, outside)
    assert "visited" in mechanism.isomod("fix", "--codemod", "mods:Careless", "module.py").stderr
    assert state_of(project, outside) == before


def test_a_command_starts_in_the_working_folder_around_a_nested_project(mechanism):
    write("", "library/pyproject.toml")
    write(TRAINING, "library/train.py")
    write("import runpy\nrunpy.run_path('library/train.py')\n", "main.py")
    done = mechanism.isomod(*FIX, "--run", "python main.py", "library")
    assert "command: `python main.py`" in done.stderr


def test_an_example_that_uses_an_unknown_library_and_saves_a_file_is_run():
    write(
        """
        import asyncio, pathlib
        def scaled(x):
            asyncio.run(asyncio.sleep(0))
            pathlib.Path("plot.png").write_bytes(b"")
            return x * 2
        print(scaled(1.5))
        """
    )
    assert verify(plant("x * 2", "2 * x")).verdict is Verdict.IDENTICAL
    assert not Path("plot.png").exists()


def test_a_path_to_open_must_exist(project):
    with pytest.raises(IsomodError, match="no such file"):
        Confinement.for_project(project, Settings(allow_write=("missing",)))


def test_the_macos_profile_takes_paths_as_parameters():
    odd = '/tmp/a") (allow default'
    plan = Plan("true", "/", {}, [odd], [], False, None, "/", "", {})
    *head, profile = seatbelt.arguments(plan)[:-3]
    assert head == ["/usr/bin/sandbox-exec", "-D", f"P0={odd}", "-p"]
    assert odd not in profile
    assert "(deny network-outbound)" in profile
    assert "(deny network" not in seatbelt.arguments(plan._replace(has_network=True))[-4]
