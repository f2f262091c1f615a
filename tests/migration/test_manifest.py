from pathlib import Path

import pytest

from isomod import IsomodError
from isomod.migration.manifest import read_batch


def test_a_flag_outranks_an_entry_and_an_entry_the_defaults(project):
    Path("batch").mkdir()
    Path("batch/all.TOML").write_text("""
        version = 1
        [defaults]
        timeout = 5
        python = "envs/new"
        run = ["pytest"]
        [[repository]]
        source = "../one/model"
        timeout = 9
        before-python = "python3.9"
        [[repository]]
        source = "https://me:secret@example.com/two/model.git"
        ref = "v1"
        branch = "fixes"
    """)
    arguments = ["batch/all.TOML", "git@example.com:three.git", "git@example.com:three.git"]
    one, two, three = read_batch(arguments, {"run": ["true"]})
    assert (one.address, one.is_url) == (str(project / "one" / "model"), False)
    assert one.overrides == {
        "timeout": 9,
        "python": str(project / "batch" / "envs" / "new"),
        "before_python": "python3.9",
        "run": ["true"],
    }
    assert (two.is_url, two.ref, two.branch, two.overrides["timeout"]) == (True, "v1", "fixes", 5)
    assert (one.name, two.name) == ("../one/model", "https://example.com/two/model.git")
    assert (three.name, three.is_url, three.position) == ("three", True, 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("version = 2\nnew = 1", "upgrade isomod"),
        ("version = '1'", "whole number"),
        ("[[repositories]]", "nearest valid name is `repository`"),
        ("repository = ['a']", r"needs a `\[\[repository\]\]`"),
        ("defaults = 3", "must be a table"),
        ("[[repository]]", "repository 1: .*`source`"),
        ("[[repository]]\nsource = ''", "`source`"),
        ("[[repository]]\nsource = 'a'\nrum = []", "nearest valid name is `run`"),
        ("[[repository]]\nsource = 'a'\nrun = 'pytest'", "bad setting"),
        ("[[repository]]\nsource = 'a'\nselect = ['jit-in-lop']", "`jit-in-loop`"),
        ("[[repository]]\nsource = 'a'\nbranch = '-D'", "not a valid branch name"),
        ("[[repository", "cannot read the manifest"),
    ],
)
def test_refuses_a_bad_manifest(text, expected):
    Path("batch.toml").write_text(text)
    with pytest.raises(IsomodError, match=f"batch.toml: .*{expected}"):
        read_batch(["batch.toml"], {})
