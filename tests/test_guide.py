"""Runs the guide's commands. A `text` block quotes the output of the block before it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CLONE = Path(__file__).parents[1]
_, *PARTS = (CLONE / "docs" / "guide.md").read_text().split("\n## ")


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.partition("\n")[0])
def test_its_commands_print_what_it_shows(part, monkeypatch):
    shutil.copytree(CLONE / "examples", "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "isomod")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "isomod@example.com")
    commands = re.findall(r"(?s)```sh\n(.*?)```", part)
    shown = re.findall(r"(?s)```text\n(.*?)```", part)
    script = "exec 2>&1\n" + "printf '\\0'\n".join(commands)
    printed = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
    for lines, output in zip(shown, printed.stdout.split("\0"), strict=True):
        for line in lines.splitlines():
            assert re.search(".+".join(map(re.escape, line.split("..."))), output), output
