"""What the CUDA tests share."""

import os
import textwrap
from pathlib import Path

import pytest
from support import write

import isomod
from isomod.cuda_rewrites.verify.card import find_card
from isomod.cuda_rewrites.verify.toolchain import find_hip, find_nvcc
from isomod.engine.cuda_checking import matches
from isomod.engine.rules import codemod_of, rule_named, selected_rules, stage_of
from isomod.engine.targets import targets
from isomod.project.revision import Revision
from isomod.rewrite import Declined

HEADER = Path("include/mscclpp/gpu_data_types.hpp")
HEADER_TEXT = (Path(__file__).with_name("cuda") / HEADER).read_text()

needs_nvcc = pytest.mark.skipif(
    not find_nvcc(os.environ), reason="no CUDA compiler: pip install '.[cuda]'"
)
needs_hip = pytest.mark.skipif(
    not find_hip(os.environ), reason="no hipcc, and no clang with HIP's headers under ROCM_PATH"
)
needs_gpu = pytest.mark.skipif(not find_card(os.environ), reason="no NVIDIA GPU")


def add_header(*replacements):
    """The placeholder for MSCCL++'s header, with each `(old, new)` pair applied."""
    text = HEADER_TEXT
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    write(text, HEADER)


def _write_kernel(code, name, rule):
    is_rewrite = rule == "cuda-types" or rule_named(rule).category == "cuda-types"
    if is_rewrite and not HEADER.exists():
        add_header()
    return write(code, name)


def cuda_findings(code, rule, name="kernel.cu", **settings):
    _write_kernel(code, name, rule)
    report = isomod.check([name], isomod.Settings(select=(rule,), **settings))
    assert not report.errors
    return report.findings


def cuda_rewritten(code, rule="cuda-types", name="kernel.cu"):
    """The text after the codemods, without the verifier, and their reasons for declining."""
    path, settings, errors = _write_kernel(code, name, rule), isomod.Settings(select=(rule,)), []
    rules = sorted(selected_rules(settings), key=stage_of)
    for _ in range(20):
        (project,) = targets([name], settings, errors).cuda
        reasons = []
        for found_rule, match in matches(project, rules, errors):
            try:
                rewrite = codemod_of(found_rule).rewrite(match)
            except Declined as reason:
                reasons.append(str(reason))
                continue
            revision = Revision().edited(rewrite.edits, project.source)
            path.write_bytes(revision.sources[rewrite.path].encode())
            break
        else:
            assert not errors
            return path.read_bytes().decode(), reasons
    raise AssertionError("the fixes do not converge")


def assert_stays(code, rule="cuda-types"):
    """Returns the reasons for declining, of which there are none if nothing was reported."""
    after, reasons = cuda_rewritten(code, rule)
    assert after == textwrap.dedent(code).lstrip("\n")
    return " ".join(reasons)


def cuda_fix(code, name="kernel.cu", paths=None, progress=None, **settings):
    """The findings of a real `fix`, by line. One target keeps it quick."""
    _write_kernel(code, name, "cuda-types")
    chosen = isomod.Settings(**{"select": ("cuda-types",), "arch": ("sm_90",), **settings})
    report = isomod.fix(paths or [name], chosen, progress=progress)
    assert not report.errors
    return sorted(report.findings, key=lambda found: (found.path, found.line, found.column))
