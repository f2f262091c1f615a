import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from cuda_support import HEADER, HEADER_TEXT
from git_support import commit
from markdown_it import MarkdownIt
from migration_support import IN_LOOP, REMOVED, migrate

from isomod import IsomodError
from isomod.cuda_rewrites.verify import compiler
from isomod.migration import output, shards, summary
from isomod.migration.records import BatchReport, Commit, Fate, Outcome, Problem, Shard, Site
from isomod.results import Grade, Score, Severity, Verdict

HOSTILE = '</pre><script>alert(1)</script><img src=x>"\n# [a](b) | ``` `<b>` \x1b[2J \udcff\u202e'


def site(**fields):
    place = {"rule": "key-reuse", "path": "a.py", "line": 1, "severity": Severity.ERROR}
    return Site(**{**place, "message": "m", "source_line": "x", "fate": Fate.HELD_BACK, **fields})


def outcome(position=0, **fields):
    names = {"name": f"r{position}", "source": "s", "branch": "isomod"}
    return Outcome(position=position, **names | fields)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text_in_every_format():
    texts = dict.fromkeys(["path", "message", "source_line", "why", "step", "diff"], HOSTILE)
    bad = site(**texts, details={"Notes": HOSTILE}, verdict=Verdict.DIFFERS)
    scores = [Score(category=HOSTILE, grade=Grade.RED, note=HOSTILE)]
    hostile = outcome(
        **dict.fromkeys(["name", "source", "branch", "location", "tip"], HOSTILE),
        failures=[HOSTILE],
        notes=[HOSTILE],
        before=scores,
        after=scores,
        commits=[Commit(rule=HOSTILE, hash="1" * 40, rewrites=[bad])],
        left=[bad],
        errors=[Problem(path=HOSTILE, message=HOSTILE)],
    )
    output.write_reports(BatchReport(batch="b", repositories=[hostile]), Path())
    markdown = MarkdownIt("commonmark").enable("table").render(Path("report.md").read_text())
    for text, links in [(Path("report.html").read_text(), ["#r0"] * 2), (markdown, [])]:
        page = Page(text)
        assert not page.tags & {"script", "img", "link"}
        assert (page.links, text.count("<h1>")) == (links, 1)
        assert page.text.count("<script>alert(1)</script>") > 10
        assert not set(text) & set("\x1b\u202e")
    assert json.loads(Path("report.json").read_text())["repositories"][0]["name"] == HOSTILE


def test_the_step_that_most_rewrites_wait_for_comes_first():
    one = outcome(0, left=[site(fate=Fate.DECLINED)] * 3 + [site(step="A")] * 2 + [site(step="B")])
    two = outcome(1, left=[site(step="B", verdict=Verdict.UNVERIFIED)] * 2)
    steps = [(s.step, s.rewrites, s.repositories) for s in summary.next_steps([one, two])]
    assert steps == [("B", 3, ["r0", "r1"]), ("A", 2, ["r0"])]
    groups = [(heading[:7], len(sites)) for heading, sites in summary.left_by_step(one)]
    assert groups == [("A", 2), ("B", 1), ("By hand", 3)]
    assert summary.totals_table([one, two]) == (
        ["Rule", "Held back", "Declined"],
        [["key-reuse", "2 unverified, 3", "3"]],
    )


KERNEL = """\
#include <cuda_fp16.h>

__global__ void narrow(const float2* in, __half2* out) { *out = __float22half2_rn(*in); }
"""
PMAP = "import jax\n\nstep = jax.pmap(lambda x: x * 2)\n"


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        (REMOVED, {}, "`--before-python`"),
        (IN_LOOP.replace("abs", "rows.step"), {}, "`--run`"),
        (IN_LOOP, {"run": ["sleep 9"]}, "Raise `--timeout`"),
        (IN_LOOP, {"run": ["python -c 'import absent'"], "timeout": 60}, "Install `absent`"),
        (PMAP, {"select": ["pmap-to-shard-map"], "target_jax": "0.7"}, "Move to JAX 0.8 or later"),
    ],
    ids=range(5),
)
def test_names_the_step_from_the_engines_own_words(tmp_path, source, flags, expected):
    commit(tmp_path / "repo", {"a.py": source})
    (left,) = migrate(tmp_path / "repo", allow_unverified=False, **flags).left
    assert expected in left.step


def test_says_why_a_cuda_rule_did_not_run_and_then_that_it_needs_a_compiler(tmp_path, monkeypatch):
    for name in ("find_nvcc", "find_hip"):
        monkeypatch.setattr(compiler, name, lambda _: None)
    flags = {"select": ["cuda-raw-conversion"], "allow_unverified": False}
    commit(tmp_path / "repo", {"k.cu": KERNEL})
    (note,) = migrate(tmp_path / "repo", **flags).notes
    assert "did not run in repo" in note
    commit(tmp_path / "repo", {HEADER: HEADER_TEXT})
    (left,) = migrate(tmp_path / "repo", **flags).left
    assert left.step == "Install a CUDA or HIP compiler"


def write_shard(folder, index, count=3, batch="b"):
    shard = Shard(index, count)
    outcomes = [outcome(position, left=[site()]) for position in range(5) if shard.holds(position)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    output.write_reports(BatchReport(batch=batch, shard=shard, repositories=outcomes), Path(folder))


def test_shards_merge_in_the_order_of_the_batch():
    for index in (3, 1, 2):
        write_shard(f"artifacts/{4 - index}", index)
    merged = shards.merge([Path("artifacts"), Path("artifacts/1/report-3-of-3.json")])
    assert merged == BatchReport(
        batch="b", repositories=[outcome(n, left=[site()]) for n in range(5)]
    )


@pytest.mark.parametrize(
    ("third", "expected"),
    [
        ({"folder": "a", "index": 2}, "no report for shard 3/3"),
        ({"folder": "b", "index": 2}, "shard 2/3 is in both"),
        ({"folder": "a", "index": 3, "count": 4}, "split differently"),
        ({"folder": "a", "index": 3, "batch": "other"}, "different batches"),
    ],
)
def test_refuses_shards_that_do_not_make_one_batch(third, expected):
    write_shard("a", 1)
    write_shard("a", 2)
    write_shard(**third)
    with pytest.raises(IsomodError, match=expected):
        shards.merge([Path()])


@pytest.mark.parametrize(
    ("text", "expected"),
    [('{"version": 2}', "upgrade isomod"), ('{"version": 1}', "not what"), ("<", "not what")],
)
def test_refuses_what_is_no_report(text, expected):
    Path("report.json").write_text(text)
    with pytest.raises(IsomodError, match=expected):
        shards.merge([Path("report.json")])


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0", ""])
def test_refuses_a_bad_shard(text):
    with pytest.raises(IsomodError, match="a shard is I/N"):
        shards.parse_shard(text)
