"""Prints the README's picture: one rewrite of a real `fix --diff` on the demo project, as SVG."""

import io
import os
from dataclasses import replace
from pathlib import Path

from rich.console import Console

import isomod
from isomod.report.terminal import print_report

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

os.chdir(Path(__file__).parents[1] / "examples" / "legacy")
settings = isomod.load_settings(select=["jit-in-loop"], cache=False)
report = isomod.fix(["regression.py"], settings, write=False)
console = Console(record=True, width=138, force_terminal=True, file=io.StringIO())
console.print("$ isomod fix --diff --select jit-in-loop regression.py", highlight=False)
# The line about the environment holds a path of whichever machine draws the picture.
print_report(console, replace(report, environments=()), with_diffs=True, is_preview=True)
print(console.export_svg(title="isomod", code_format=TEMPLATE, unique_id="preview"))
