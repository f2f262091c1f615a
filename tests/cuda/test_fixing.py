"""`check` and `fix` of C++ files, up to the compiler."""

from pathlib import Path

import pytest
from cuda_support import HEADER, HEADER_TEXT, add_header, cuda_findings, cuda_fix, cuda_rewritten
from support import named, write

import isomod
from isomod.cuda_rewrites.verify import compiler

PUN = "__global__ void kernel(float x, int* out) { *out = __float_as_int(x); }\n"
FIXED = PUN.replace("__float_as_int", "mscclpp::bit_cast<int, float>")
INCLUDES = "#include <cstdint>\n#include <mscclpp/gpu_data_types.hpp>\n"


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(compiler, "find_nvcc", lambda _: None)


def test_without_the_header_the_rules_are_silent_unless_selected_by_name():
    write(PUN, "kernel.cu")
    quiet = isomod.check(["."])
    assert not quiet.findings and "did not run" not in "".join(quiet.notices)
    (notice,) = isomod.check(["."], isomod.Settings(select=("cuda-type-pun",))).notices
    assert "`cuda-type-pun` did not run" in notice and "-I" in notice


def test_the_header_is_found_through_an_include_folder(project):
    write(PUN, "kernel.cu")
    write(HEADER_TEXT, project.parent / HEADER)
    report = isomod.check(["."], isomod.Settings(include_dirs=("../include",)))
    assert [found.rule for found in report.findings] == ["cuda-type-pun"]


def test_without_a_compiler_nothing_is_written_and_the_reason_says_how_to_get_one(no_compiler):
    (found,) = cuda_fix(PUN)
    assert ".[cuda]" in found.fix.verification.reason
    assert Path("kernel.cu").read_text() == PUN


def test_nested_sites_take_several_rounds(no_compiler):
    code = """
        __global__ void kernel(const __half2* in, int* out) {
          float2 pair = __half22float2(*in);
          *out = __float_as_int(pair.x);
        }
        """
    assert [found.fix.applied for found in cuda_fix(code, allow_unverified=True)] == [True] * 3
    assert Path("kernel.cu").read_text().splitlines()[-3:-1] == [
        "  mscclpp::f32x2 pair = mscclpp::to<mscclpp::f32x2, mscclpp::f16x2>(*in);",
        "  *out = mscclpp::bit_cast<int, float>(pair.data[0]);",
    ]


@pytest.mark.parametrize(
    ("head", "newline", "encoding"),
    [
        ("// é\n\n", "\r\n", "utf-8-sig"),
        ("// é\n\n", "\n", "latin-1"),
        ("/* 数 */\n\n", "\n", "utf-8"),
    ],
)
def test_a_file_keeps_its_encoding_and_line_ends(head, newline, encoding, no_compiler):
    add_header()
    Path("kernel.cu").write_text(head + PUN.rstrip(), encoding, newline=newline)
    isomod.fix(["kernel.cu"], isomod.Settings(allow_unverified=True))
    expected = f"{head}{INCLUDES}\n{FIXED.rstrip()}".replace("\n", newline)
    assert Path("kernel.cu").read_bytes() == expected.encode(encoding)


@named(
    sorted_among_others=(
        "#include <array>\n#include <vector>\n\n",
        f"#include <array>\n{INCLUDES}#include <vector>\n\n",
    ),
    inside_the_guard=("#pragma once\n\n", f"#pragma once\n\n{INCLUDES}\n"),
    before_local_headers=('#include "other.h"\n\n', f'{INCLUDES}\n#include "other.h"\n\n'),
    already_there=(f"{INCLUDES}\n", f"{INCLUDES}\n"),
    there_for_one_vendor_only=(
        f"#ifdef AMD\n{INCLUDES}#endif\n\n",
        f"#ifdef AMD\n{INCLUDES}#endif\n\n{INCLUDES}\n",
    ),
)
def test_the_include_goes_where_a_maintainer_would_put_it(case):
    before, after = case
    assert cuda_rewritten(before + PUN) == (after + FIXED, [])


def test_a_parse_error_costs_only_its_own_function():
    broken = "__device__ int broken(float x) { return __float_as_int(x) + ; }\n"
    assert [found.line for found in cuda_findings(broken + PUN, "cuda-type-pun")] == [2]


def test_a_comment_silences_a_line():
    assert not cuda_findings(PUN.replace("}", "}  // isomod: ignore[cuda-type-pun]"), "cuda-types")
