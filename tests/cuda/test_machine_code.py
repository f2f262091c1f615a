import json
from dataclasses import replace
from pathlib import Path

import pytest
from cuda_planting import plant, verifier_for, verify
from cuda_support import add_header, cuda_fix, needs_hip, needs_nvcc
from support import write

from isomod.cuda_rewrites.rewrite import Sign
from isomod.cuda_rewrites.verify import compiler

pytestmark = needs_nvcc

SIMPLE = "__global__ void kernel(int* out) { out[0] = out[1] * 2; }\n"


def verdicts(results):
    return [result.verdict for result in results]


@pytest.fixture
def compiles(monkeypatch):
    """The commands of each compile that really ran."""
    ran, run = [], compiler.Compiler.run
    monkeypatch.setattr(
        compiler.Compiler, "run", lambda *given: ran.append(given[1]) or run(*given)
    )
    return ran


def test_a_wrong_edit_that_is_not_compiled_is_unverified():
    write(
        """
        template <class T> __device__ T never_instantiated(T a) { return a + 11; }
        inline __device__ int never_called(int a) { return a + 12; }
        __device__ int never_linked(int a) { return a + 13; }
        template <class T> struct Unused { __device__ int size() { return 14; } };
        #define NEVER_EXPANDED unsigned
        __global__ void kernel(int* out) {
          int dead = out[1] + 15;
        #if __CUDA_ARCH__ < 500
          out[2] = out[1] + 16;
        #endif
          out[0] = out[1] * 2;
        }
        """,
        "kernel.cu",
    )
    wrong = [
        plant(old, "0") for old in ("a + 11", "a + 12", "a + 13", "out[1] + 15", "out[1] + 16")
    ]
    wrong += [plant("{ return 14; }", "{ return 0; }", Sign.BODY)]
    wrong += [plant("unsigned", "float", Sign.TYPE)]
    *unreached, live = verify(*wrong, plant("out[1] * 2", "2 * out[1]"))
    assert all(r.verdict == "unverified" and "was not compiled" in r.reason for r in unreached)
    assert (live.verdict, live.evidence) == ("identical", "machine-code")
    assert "sm_90, the host by nvcc" in live.source
    assert "HIP was not checked" in live.notes[-1]


def test_each_kind_of_change_is_seen_and_sinks_no_other():
    write(
        """
        __device__ int table[2] = {int(1), 2};
        __global__ void kernel(int* out) { out[0] = out[1] * 2 + table[out[2]]; out[3] += out[4]; }
        int on_host(int a) { return a + 5; }
        """,
        "kernel.cu",
    )
    good, broken, data, host = verify(
        plant("out[1] * 2", "2 * out[1]"),
        plant("out[4]", "undeclared"),
        replace(plant("int(1)", "int(3)"), canaries=plant("out[2]", "").canaries),
        plant("a + 5", "a + 6"),
    )
    assert good.verdict == "identical"
    assert broken.verdict == "differs" and "undeclared" in broken.reason
    assert data.verdict == "unverified" and ".nv.global.init" in data.reason
    assert host.verdict == "unverified" and "for the host differs" in host.reason


def test_shifted_lines_and_another_copy_are_no_difference(compiles):
    write(
        """
        #include <cassert>
        namespace {
        __global__ void kernel(int* out) {
          out[0] = out[1] *
                   2;
          assert(out[2] + 1);
        }
        }
        void launch(int* out) { kernel<<<1, 1>>>(out); }
        """,
        "with space/kernel.cu",
    )
    old, name = "out[1] *\n           2", "with space/kernel.cu"
    assert verdicts(verify(plant(old, "2 * out[1]", name=name))) == ["identical"]
    assert len(compiles) == 3
    # The original now comes from the cache, and was compiled at another path.
    assert verdicts(verify(plant(old, "2\n*\n\nout[1]", name=name))) == ["identical"]
    assert len(compiles) == 4
    assert verdicts(verify(plant(old, "2 * out[1]", name=name))) == ["identical"]
    assert len(compiles) == 4


def test_the_cache_notices_a_header_that_only_the_compiler_finds(compiles):
    write("#define FACTOR 2\n", "factor.def")
    write(f'#define FILE "factor.def"\n#include FILE\n{SIMPLE}', "kernel.cu")
    rewrite = plant("out[1] * 2", "out[1] * FACTOR")
    assert verdicts(verify(rewrite)) == ["identical"]
    write("#define FACTOR 3\n", "factor.def")
    assert verdicts(verify(rewrite)) == ["unverified"]


def test_a_header_is_verified_through_every_file_that_includes_it():
    write("template <class T> __device__ T twice(T a, T b) { return a + b; }\n", "lib/sum.cuh")
    write("inline __device__ int alone(int a) { return a + 1; }\n", "lib/alone.cuh")
    kernel = '#include "lib/sum.cuh"\n__global__ void k({0}* x) {{ *x = twice(x[1], x[2]); }}\n'
    write(kernel.format("int"), "integers.cu")
    rewrite = plant("a + b", "int(a) + b", name="lib/sum.cuh")
    through_one, alone = verify(rewrite, plant("a + 1", "1 + a", name="lib/alone.cuh"))
    assert through_one.verdict == "identical" and through_one.source.startswith("integers.cu")
    assert alone.reason == "no source file of the project includes alone.cuh"
    write(kernel.format("float"), "reals.cu")
    (through_both,) = verify(rewrite)
    assert through_both.verdict == "unverified" and "reals.cu" in through_both.reason


def test_each_default_target_is_compared_and_one_that_fails_is_named():
    write(
        """
        #if __CUDA_ARCH__ == 1000
        #error not for this one
        #elif __CUDA_ARCH__ == 800
        #define FACTOR 3
        #else
        #define FACTOR 2
        #endif
        __global__ void kernel(int* out) { out[0] = out[1] * 2; }
        """,
        "kernel.cu",
    )
    rewrite = plant("out[1] * 2", "out[1] * FACTOR")
    (by_default,) = verify(rewrite, arch=())
    assert by_default.verdict == "unverified" and "for sm_80 differs" in by_default.reason
    (named,) = verify(rewrite, arch=("sm_90", "sm_100"))
    assert named.verdict == "identical" and "compiled for sm_90, the host by" in named.source
    assert "does not compile for sm_100" in named.notes[1]


def test_a_kernel_for_one_architecture_is_compared_although_its_host_stub_cannot_compile():
    write(f"#if __CUDA_ARCH__ >= 900\n{SIMPLE}#endif\n", "kernel.cu")
    (result,) = verify(plant("out[1] * 2", "2 * out[1]"), arch=())
    assert result.verdict == "identical" and "for sm_80, sm_90, the host by" in result.source


def test_compile_commands_give_the_options_and_targets():
    write("#define ONE 1\n", "generated/config.def")
    write(f"#include <config.def>\n#if PAIR(ONE, 2) == 3\n{SIMPLE}#endif\n", "kernel.cu")
    rewrite = plant("out[1] * 2", "2 * out[1]")
    (without,) = verify(rewrite)
    assert without.verdict == "unverified" and "config.def" in without.reason
    words = ["nvcc", "-I../generated", "-DPAIR(a,b)=a+b", "-arch=sm_86", "-c", "../kernel.cu"]
    entry = {"directory": str(Path.cwd() / "build"), "file": "../kernel.cu", "arguments": words}
    write(json.dumps([entry]), "build/compile_commands.json")
    (result,) = verify(rewrite, arch=())
    assert result.verdict == "identical" and "compiled for sm_86, the host" in result.source


def test_rewrites_that_pass_only_as_a_pair_are_not_written_alone():
    write("__global__ void kernel(int* out) { out[0] = (out[1] + 1) + (out[2] + 2); }", "kernel.cu")
    verifier = verifier_for(plant("out[1] + 1", "out[1] + 2"), plant("out[2] + 2", "out[2] + 1"))
    assert verdicts(verifier.verify_each()) == ["identical"] * 2
    assert verifier.verify_together([0, 1]) == {}
    assert verifier.verify_together([1])[1].verdict == "differs"


def test_a_host_only_file_is_compiled_for_the_host():
    write("unsigned twice(int a) { return 2 * a; }\n", "host.cpp")
    (result,) = verify(plant("unsigned", "unsigned int", Sign.TYPE, "host.cpp"))
    assert result.verdict == "identical" and "compiled for the host by" in result.source


def test_a_header_that_computes_something_else_stops_the_fix():
    add_header(("  return to;", "  return to + 1;"))
    code = "__global__ void kernel(const float* in, int* out) { *out = __float_as_int(*in + 1); }\n"
    (found,) = cuda_fix(code)
    assert Path("kernel.cu").read_text() == code
    assert found.fix.verification.verdict == "unverified"
    assert "on an NVIDIA GPU" in found.fix.verification.reason


HIP_ONLY = """
    #ifdef __HIP_PLATFORM_AMD__
    #include <hip/hip_runtime.h>
    __global__ void amd(int* out) { out[0] = out[1] * 2; out[2] = out[3] + 1; }
    #endif
    """


def test_a_line_for_hip_alone_is_unverified_without_its_compiler():
    write(HIP_ONLY, "kernel.cu")
    (result,) = verify(plant("out[1] * 2", "2 * out[1]"))
    assert result.verdict == "unverified" and "HIP was not checked" in result.reason


@needs_hip
def test_amd_code_is_compared(real_hip):
    write(HIP_ONLY, "kernel.cu")
    right, wrong = plant("out[1] * 2", "2 * out[1]"), plant("out[3] + 1", "out[3] + 2")
    same, other = verify(right, wrong, arch=("gfx942",))
    assert same.verdict == "identical" and "gfx942, the host by clang" in same.source
    assert other.verdict == "unverified" and "for gfx942 differs" in other.reason
