"""Small projects to migrate, and a way to migrate one without starting a worker."""

import os
import tempfile
from pathlib import Path
from unittest import mock

from git_support import run_git

from isomod.migration.manifest import read_batch
from isomod.migration.repository import Job, Migration
from isomod.migration.scratch import new_scratch

IN_LOOP = """\
import jax


def save(rows):
    return [open(jax.jit(abs)(row)) for row in rows]
"""
REMOVED = """\
import jax


def double(tree):
    return jax.tree_map(lambda leaf: leaf * 2, tree)
"""
TWO_RULES = {"a.py": IN_LOOP, "b.py": REMOVED}
# No run ends within this time, so the tests that are about git spend none on JAX.
FLAGS = {"select": ["jit-in-loop", "removed-api"], "allow-unverified": True, "timeout": 0.001}


def migrate(source, *, state="state", tell=lambda _: None, **flags):
    """The state and the clone go into the working folder."""
    given = FLAGS | {key.replace("_", "-"): value for key, value in flags.items()}
    (repository,) = read_batch([str(source)], given)
    here = Path.cwd()
    job = Job(
        repository=repository,
        state=str(here / state),
        clone=str(here / "clone.git"),
        scratch=str(new_scratch()),
    )
    try:
        with mock.patch.dict(os.environ), mock.patch.object(tempfile, "tempdir"):
            return Migration(job, tell).run()
    finally:
        os.chdir(here)


def subjects(repository, branch="isomod"):
    return run_git(repository, "log", "--reverse", "--format=%s", branch).splitlines()[1:]


def branches(repository):
    listed = run_git(repository, "for-each-ref", "--format=%(refname:short) %(objectname)")
    return dict(line.split() for line in listed.splitlines())
