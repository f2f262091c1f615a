import random
from pathlib import Path

from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.rewrite import Edit, Span

PATH = Path("file.py")


def test_untouched_characters_map_both_ways():
    generator = random.Random(0)
    text = "".join(map(chr, range(0x100, 0x140)))
    for _ in range(200):
        cuts = sorted(generator.choices(range(0, len(text), 2), k=6))
        spans = dict.fromkeys(Span(PATH, *cuts[n : n + 2]) for n in range(0, 6, 2))
        edits = [Edit(span, "-" * generator.randrange(4)) for span in spans]
        revision = Revision().edited(edits, lambda path: Source(path, text))
        after = revision.sources[PATH].text
        for offset, character in enumerate(after):
            if character != "-":
                origin = revision.backward(PATH, offset)
                assert text[origin] == character
                moved = revision.forward(Span(PATH, origin, origin + 1))
                assert after[moved.start : moved.end].strip("-") == character
