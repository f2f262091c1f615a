"""Source files as people save them."""

import os
import subprocess
from pathlib import Path

import pytest
from support import rewrite_project, write

import isomod
from isomod.codemods import jit_in_loop as codemod
from isomod.matchers import jit_in_loop

BEFORE = """\
import jax

def f(rows):
    # café
    for row in rows:
        g = jax.jit(lambda v: 'é' and v)  # tail
        print(g(row))
"""
AFTER = """\
import jax

def f(rows):
    g = jax.jit(lambda v: 'é' and v)  # tail
    # café
    for row in rows:
        print(g(row))
"""
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# -*- coding: latin-1 -*-\n{text}".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "form feed": lambda text: text.replace("\n\n", "\n\f\n").encode(),
}
ONLY = isomod.Settings(select=("jit-in-loop",))


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_only_the_needed_lines_change(save):
    Path("module.py").write_bytes(save(BEFORE))
    rewrite_project("jit-in-loop")
    assert Path("module.py").read_bytes() == save(AFTER)


def unverified_fix(**options):
    """The site is never called, so that no child process needs to load JAX."""
    settings = isomod.Settings(select=("jit-in-loop",), allow_unverified=True)
    return isomod.fix(["."], settings, **options)


NEEDS_FILES = BEFORE.replace("print", "open")


def test_git_applies_the_patch():
    for name, save in SAVED_AS.items():
        Path(f"{name} é.py").write_bytes(save(NEEDS_FILES))
    patch = unverified_fix(write=False).patch
    subprocess.run(["git", "apply"], input=patch, check=True, capture_output=True)
    for name, save in SAVED_AS.items():
        assert Path(f"{name} é.py").read_bytes() == save(AFTER.replace("print", "open"))


def test_mode_and_links_survive():
    write(NEEDS_FILES, "real.py").chmod(0o751)
    Path("link.py").symlink_to("real.py")
    (found,) = unverified_fix().findings
    assert found.fix.applied
    assert Path("link.py").is_symlink()
    assert Path("real.py").stat().st_mode & 0o777 == 0o751
    assert not unverified_fix().findings


def test_a_link_out_of_the_project_is_not_written(tmp_path):
    Path("link.py").symlink_to(write(NEEDS_FILES, tmp_path / "outside.py"))
    (found,) = unverified_fix().findings
    assert "outside the project" in found.declined


def test_a_file_edited_during_verification_costs_only_its_own_fix():
    write(BEFORE, "a.py"), write(NEEDS_FILES, "b.py")
    edited = BEFORE + "# newer\n"
    first, second = unverified_fix(progress=lambda _: write(edited, "a.py")).findings
    assert first.fix.held_back == "the file was edited during the run"
    assert Path("a.py").read_text() == edited
    assert second.fix.applied


def test_overlapping_fixes_converge_and_keep_their_places():
    write(
        """
        import jax
        def f(rows):
            for row in rows:
                open(jax.jit(lambda v: v + 1)(jax.jit(lambda v: v * row)(row)))
                open(jax.jit(lambda v: v - row)(jax.jit(lambda v: v / row)(row)))
        """
    )
    places = [(found.line, found.column) for found in isomod.check(["."], ONLY).findings]
    report = unverified_fix()
    assert report.clean
    assert [(found.line, found.column) for found in report.findings] == places
    assert len(places) == 4
    assert not unverified_fix().findings


def test_bad_files_are_named_and_the_rest_go_on():
    write(BEFORE, "good.py"), write("print 'old'", "python2.py")
    write("x = " + "(" * 5000 + ")" * 5000, "deep.py")
    Path("binary.py").write_bytes(b"x = '\xff\xfe'")
    Path("nulls.py").write_bytes(b"x = 1\0")
    Path("dangling.py").symlink_to("nowhere")
    os.mkfifo("pipe.py")
    report = isomod.check(["."], ONLY)
    assert len(report.findings) == 1
    assert {error.path.stem for error in report.errors} == {
        *("python2", "deep", "binary", "nulls", "dangling", "pipe")
    }


def test_a_rule_that_crashes_costs_one_file(monkeypatch):
    real = jit_in_loop.find
    monkeypatch.setattr(jit_in_loop, "find", lambda m: 1 / 0 if m.name == "a" else real(m))
    write(BEFORE, "a.py"), write(BEFORE, "b.py")
    report = isomod.check(["."], ONLY)
    assert [found.path.name for found in report.findings] == ["b.py"]
    assert "`jit-in-loop` crashed: ZeroDivisionError" in report.errors[0].message


def test_ignored_files_are_skipped_unless_they_are_named():
    Path(".git").mkdir()
    write("build/\n*_pb2.py\n", ".gitignore"), write("!kept_pb2.py\n", "src/.gitignore")
    write("", "env/pyvenv.cfg")
    for name in ("build/a.py", "src/a_pb2.py", "src/kept_pb2.py", "env/a.py", "vendor/a.py"):
        write(BEFORE, name)

    def found(path):
        settings = isomod.Settings(select=("jit-in-loop",), exclude=("vendor",))
        return [finding.path.name for finding in isomod.check([path], settings).findings]

    assert found(".") == found("src") == ["kept_pb2.py"]
    assert found("build/a.py") == ["a.py"]


@pytest.mark.parametrize(
    ("comment", "count"),
    [
        ("# isomod: ignore[jit-in-loop]", 0),
        ("# noqa  # isomod: ignore[other, compilation]", 0),
        ("# isomod: ignore", 0),
        ("# isomod: ignore[jit-per-call]", 1),
        ("; '# isomod: ignore'", 1),
    ],
)
def test_suppression_comments(comment, count):
    write(BEFORE.replace("# tail", comment))
    assert len(isomod.check(["."], ONLY).findings) == count


def test_a_rejected_fix_is_not_offered_again_once_another_edit_has_covered_it(monkeypatch):
    site = "    return [open(jax.jit(abs)(row)) for row in rows]\n"
    source = write(f"import jax\ndef f(rows):\n{site}def g(rows):\n{site}").read_text()
    honest = codemod.rewrite

    def also_covering_the_first_site(match, editor):
        if match.node.lineno == 5:
            editor.splice(source.index("open("), source.index("(row)"), "open( jax.jit(abs)")
        return honest(match, editor)

    monkeypatch.setattr(codemod, "rewrite", also_covering_the_first_site)
    monkeypatch.setattr("isomod.engine.forms.conflict", lambda *_: False)
    asked = []
    report = unverified_fix(confirm=lambda found: asked.append(found.line) or len(asked) > 1)
    assert asked == [3, 5]
    assert [found.fix.applied for found in report.findings] == [False, True]
