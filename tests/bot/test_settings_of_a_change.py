"""A change under review can edit the settings, and add links."""

from pathlib import Path

import pytest
from git_support import commit
from samples_support import HEADER, looping, printed, unverified_fix
from support import write

import isomod

CODE = HEADER + looping("apply")


def test_check_starts_no_program_that_the_settings_name(project, tmp_path):
    program = write(f"#!/bin/sh\ntouch {tmp_path}/ran\n", "tools/bin/python")
    program.chmod(0o755)
    Path("tools/lib/python3.11/site-packages/jax-0.7.0.dist-info").mkdir(parents=True)
    build = f'[{{"directory": ".", "file": "a.cu", "command": "{project / program} -c a.cu"}}]'
    settings = f"""
        python = "{program}"
        before-python = "{program}"
        run = ["{program}"]
        device = "cpu"
        compile-commands = "{write(build, "build.json")}"
    """
    write(settings, "isomod.toml")
    write(CODE)
    write("#include <cuda_fp16.h>\n__global__ void k(__half* x) { x[0] = x[1]; }\n", "a.cu")
    assert "jit-in-loop" in printed("check")[1]
    assert not (tmp_path / "ran").exists()


def test_since_is_never_an_option_of_gits(project, tmp_path):
    commit(project, {"a.py": CODE, "isomod.toml": f'since = "--output={tmp_path}/written"'})
    with pytest.raises(isomod.IsomodError, match="names no commit"):
        printed("check")
    assert not (tmp_path / "written").exists()


def test_fix_writes_nothing_outside_the_project(tmp_path):
    outside = write(CODE, tmp_path / "outside" / "a.py")
    Path("file.py").symlink_to(outside)
    Path("folder").symlink_to(outside.parent)
    inside = write(CODE)
    settings = {"exclude": ("!../outside",), "include_dirs": (str(outside.parent),)}
    unverified_fix(select=("jit-in-loop",), write=True, **settings)
    assert inside.read_text() != CODE
    assert (outside.read_text(), list(outside.parent.iterdir())) == (CODE, [outside])
