"""What the first release wrote or read opens whole. The files in `version_1/` never change."""

import json
import shutil
import tomllib
from pathlib import Path

import msgspec
import pytest
from support import run_isomod, write

import isomod
from isomod.migration.manifest import read_batch
from isomod.migration.state import load_progress

STORED = Path(__file__).with_name("version_1")


@pytest.fixture(autouse=True)
def _copied():
    shutil.copytree(STORED, "stored")


def assert_holds(whole, stored):
    """Later releases may add fields, and lose none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(whole[key], value)
    elif isinstance(stored, list):
        for now, then in zip(whole, stored, strict=True):
            assert_holds(now, then)
    else:
        assert whole in (stored, str(Path("stored", str(stored)).resolve()))


def test_every_setting_is_read():
    stored = tomllib.loads((STORED / "isomod.toml").read_text())
    del stored["version"]
    assert_holds(json.loads(msgspec.json.encode(isomod.load_settings("stored"))), stored)


def test_a_baseline_hides_its_findings_and_no_others():
    Path("stored/baseline.json").rename("baseline.json")
    code = (STORED / "train.py.txt").read_text()
    write(f"{code}\nprint(jax.tree_leaves([]))\n", "vision/train.py")
    report = isomod.check(["vision"], isomod.Settings(baseline="baseline.json"))
    assert [found.source_line for found in report.findings] == ["print(jax.tree_leaves([]))"]
    assert report.notices == ("left out 3 findings in the baseline",)


def test_a_manifest_keeps_its_entries():
    vision, speech = read_batch(["stored/batch.toml"], {})
    assert vision.overrides == {"timeout": 120, "target_jax": "0.10.2", "run": ["python train.py"]}
    assert (speech.ref, speech.branch, speech.paths) == ("main", "upgrade", ["train.py"])
    assert speech.overrides["select"] == ["legacy", "randomness"]


def test_migration_state_is_read_back():
    stored = json.loads((STORED / "state.json").read_text())
    del stored["version"]
    assert stored["turns"]
    assert_holds(msgspec.to_builtins(load_progress(STORED / "state.json")), stored)


def test_the_reports_of_shards_merge():
    assert run_isomod("migrate", "--merge", "stored", "--output", "merged").returncode == 1
    shards = (json.loads(path.read_text()) for path in sorted(STORED.glob("report-*.json")))
    merged = json.loads(Path("merged/report.json").read_text())
    assert_holds(merged["repositories"], [one for s in shards for one in s["repositories"]])
    assert "jax.tree.map" in Path("merged/report.html").read_text()
