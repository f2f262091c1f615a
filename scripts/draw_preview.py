"""Prints the README's picture: a real `isomod fix` of the slow example, as SVG."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

COMMAND = 'isomod fix --run "python train.py" --output-format concise'
# Rich's own template loads its font from the network.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix {{ font: {char_height}px/{line_height}px "DejaVu Sans Mono", monospace }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>"""

with tempfile.TemporaryDirectory() as folder:
    shutil.copytree(Path(__file__).parents[1] / "examples" / "research", folder, dirs_exist_ok=True)
    printed = subprocess.check_output(
        [sys.executable, "-m", *shlex.split(COMMAND), "--no-cache"],
        cwd=folder,
        env={**os.environ, "FORCE_COLOR": "1"},
        text=True,
    )
console = Console(record=True, width=118, force_terminal=True, file=io.StringIO())
console.print(Text(f"$ {COMMAND}"))
for line in printed.splitlines():
    # The line about the environment holds a path of whichever machine draws the picture.
    if "Python: " not in line:
        console.print(Text.from_ansi(line))
print(console.export_svg(title="isomod", code_format=TEMPLATE, unique_id="preview"))
