import json
from pathlib import Path

import pytest
from cuda_support import cuda_findings, cuda_fix, cuda_rewritten, needs_nvcc
from support import write

import isomod
from isomod.cuda_rewrites.reading.builds import read_builds
from isomod.engine import cuda_checking

RULE = "cuda-resource-pressure"
HUNGRY = """
    __global__ void {bounds} mix(float* x) {{
      float held[96];
    #pragma unroll
      for (int i = 0; i < 96; ++i) held[i] = x[threadIdx.x + i * 1024];
      __syncthreads();
    #pragma unroll
      for (int i = 0; i < 96; ++i) x[threadIdx.x + i * 1024] = held[95 - i];
    }}
    void go(float* x) {{ mix<<<1, 1024>>>(x); }}
"""
RACY = (
    "__global__ void k(float* x) { __shared__ float s[N];\ns[threadIdx.x] = 1; x[0] = s[N - 1]; }\n"
)


@needs_nvcc
@pytest.mark.parametrize(
    ("bounds", "words"), [("", "launch fails"), ("__launch_bounds__(1024)", "spills")]
)
def test_registers_are_read_from_ptxas(bounds, words):
    (found,) = cuda_findings(HUNGRY.format(bounds=bounds), RULE, arch=("sm_80",))
    assert words in found.message


def test_only_its_name_selects_the_rule_that_compiles(monkeypatch):
    monkeypatch.setenv("PATH", "")
    write(HUNGRY.format(bounds=""), "kernel.cu")
    report = isomod.check(["."], isomod.Settings(select=("all",)))
    grades = {score.category: score.grade for score in report.scorecard}
    assert (report.findings, report.errors, grades["cuda-device"]) == ((), (), "green")
    assert grades["cuda-performance"] == grades["cuda-protocols"] == isomod.Grade.NOT_CHECKED
    assert any("does not check" in notice for notice in report.notices)


def test_a_guessed_target_is_one_finding():
    for name in ("a.cu", "b.cu"):
        write('__global__ void k() { asm("griddepcontrol.wait;"); }', name)
    (found,) = isomod.check(["."]).findings
    assert "1 more" in found.message
    assert len(isomod.check(["."], isomod.Settings(arch=("sm_80",))).findings) == 2


def test_a_file_is_checked_again_only_if_what_it_depends_on_changes(monkeypatch):
    write(f'#include "size.h"\n{RACY}', "a.cuh"), write("#define N 128", "size.h")
    write("__global__ void other() {}", "b.cu")
    checked, real = [], cuda_checking.matches
    monkeypatch.setattr(cuda_checking, "matches", lambda *a: checked.extend(a[3]) or real(*a))

    def run():
        checked.clear()
        return len(isomod.check(["."]).findings), sorted(path.name for path in checked)

    assert run() == (1, ["a.cuh", "b.cu", "size.h"])
    assert run() == (1, [])
    write('#include "a.cuh"\nvoid go() { k<<<1, 32>>>(0); }', "main.cu")
    assert run() == (0, ["a.cuh", "main.cu", "size.h"])


@pytest.mark.parametrize(
    ("options", "field", "expected"),
    [
        ("nvcc --options-file=o.rsp", "macros", ("-DA=1",)),
        ("nvcc -Xcompiler -fPIC,-DA=1", "macros", ("-DA=1",)),
        ("nvcc -DA=1,B -D C", "macros", ("-DA=1", "-DB", "-DC")),
        ("clang++ -DA=1,B", "macros", ("-DA=1,B",)),
        ("nvcc -std c++20", "options", ("-std=c++20",)),
        ("nvcc -arch=native", "architectures", ()),
        ("nvcc -arch all-major", "architectures", ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120")),
    ],
)
def test_options_are_read_as_nvcc_reads_them(options, field, expected):
    write("-DA=1", "o.rsp")
    write(
        json.dumps([{"directory": ".", "file": "k.cu", "command": options}]),
        "compile_commands.json",
    )
    ((build,),) = read_builds(Path.cwd()).values()
    assert getattr(build, field) == expected


SHIMMED = """
    #include <mscclpp/gpu_data_types.hpp>

    #ifdef __HIP_PLATFORM_AMD__
    using __nv_bfloat16 = __hip_bfloat16;
    #else
    #include <cuda_bf16.h>
    #endif

    __global__ void clear(__nv_bfloat16* x) { {} }
"""


def test_includes_and_shims_go_after_their_last_use():
    after, _ = cuda_rewritten(SHIMMED)
    assert (
        after
        == "#include <mscclpp/gpu_data_types.hpp>\n\n__global__ void clear(__bfloat16* x) { {} }\n"
    )
    kept, _ = cuda_rewritten(SHIMMED.replace("{}", 'asm("");'))
    assert "using __nv_bfloat16" in kept


def test_a_lone_fence_keeps_no_type_raw():
    after, _ = cuda_rewritten(SHIMMED.replace("{}", 'asm volatile("fence.sc.gpu;" ::: "memory");'))
    assert "__nv_bfloat16" not in after


ARMS = """
    #include <cuda_bf16.h>
    __global__ void narrow(const float* in, float* out) {
    #if __CUDA_ARCH__ >= 900
      __nv_bfloat16 own = *in;
      asm("");
      *out = own;
    #elif defined(SLOW_PATH)
      *out = __nv_bfloat16(*in);
    #endif
    }
"""


@needs_nvcc
def test_an_inactive_arm_is_compiled_and_what_stays_is_listed():
    cuda_findings(ARMS, "cuda-types")
    report = isomod.fix(["kernel.cu"], isomod.Settings(select=("cuda-types",), arch=("sm_90",)))
    (found,) = report.findings
    assert (found.line, found.fix.verification.verdict) == (8, "identical")
    line = Path("kernel.cu").read_text().partition(" own =")[0].count("\n") + 1
    assert line > 4
    assert f"what stays raw in kernel.cu: 1 beside inline assembly (line {line})" in report.notices


@needs_nvcc
def test_a_function_is_not_left_in_two_styles():
    code = """
        __global__ void dot(const float2* in, float* out) {
          float2 used = in[0];
          float2 idle = in[1];
          float unread = idle.x;
          *out = used.x * used.y;
        }
    """
    first, second = cuda_fix(code)
    assert first.fix.verification.passed and not second.fix.verification.passed
    assert "two styles" in first.fix.held_back
