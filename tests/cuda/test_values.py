"""Where the machine code differs, a generated kernel or the user's command compares values."""

from pathlib import Path

import pytest
from cuda_planting import compiler_for, plant, verify
from cuda_support import HEADER, add_header, cuda_fix, needs_gpu, needs_nvcc
from support import write

import isomod
from isomod.cuda_rewrites.reading.builds import Build
from isomod.cuda_rewrites.rewrite import Probe
from isomod.cuda_rewrites.verify.card import Card
from isomod.cuda_rewrites.verify.kernels import Kernels

pytestmark = needs_nvcc

NARROW = "__global__ void kernel(const float2* in, __half2* out) { *out = __float22half2_rn(*in); }"
TO_HALVES = "return __float22half2_rn(from.storage);"


def swept(probe):
    add_header()
    write("__global__ void kernel(int* out) { out[0] = out[1] * 2; }", "kernel.cu")
    (result,) = verify(plant("out[1] * 2", "out[1] * 3", probe=probe), arch=("sm_80",))
    return result


@pytest.mark.parametrize(
    "probe",
    [
        Probe("float2", "__half2", "return __float22half2_rn(x);", "return to<f16x2, f32x2>(x);"),
        Probe("__fp8_e4m3", "uint8_t", "return x.__x;", "return bit_cast<uint8_t>(x);"),
    ],
    ids=lambda probe: probe.source,
)
def test_the_kernel_compiles_and_links(probe):
    add_header()
    build = Build(include_dirs=(HEADER.resolve().parents[1],))
    program, error = Kernels(compiler_for(), print).build(probe, build, "sm_80", "sm_90")
    assert error is None
    assert program.read_bytes().startswith(b"\x7fELF")


def test_a_card_runs_older_targets_but_not_newer_or_specific_ones():
    codes = map(Card(90, "a card").code_for, ["sm_80", "sm_90", "sm_90a", "sm_100"])
    assert list(codes) == ["sm_90", "sm_90", "sm_90a", None]
    assert Card(100, "a card").code_for("sm_90a") is None


def test_asking_for_an_absent_gpu_is_an_error():
    write("__global__ void kernel(int* out) { out[0] = out[1] * 2; }", "kernel.cu")
    with pytest.raises(isomod.IsomodError, match="no NVIDIA GPU"):
        verify(plant("out[1] * 2", "out[1] * 3", probe=Probe("int", "int", "", "")), device="gpu")


@needs_gpu
def test_other_instructions_with_the_same_values_are_written(real_gpu):
    add_header((TO_HALVES, f"__threadfence(); {TO_HALVES}"))
    (found,) = cuda_fix(f"#include <cuda_fp16.h>\n{NARROW}", arch=("sm_80",))
    result = found.fix.verification
    assert (result.verdict, result.evidence, result.records) == ("identical", "generated", 3 << 32)
    assert "mscclpp::to<" in Path("kernel.cu").read_text()


@needs_gpu
def test_a_conversion_that_clips_is_not_written(real_gpu):
    add_header((TO_HALVES, "return __hmin2(__float22half2_rn(from.storage), {65504.f, 65504.f});"))
    (found,) = cuda_fix(f"#include <cuda_fp16.h>\n{NARROW}", arch=("sm_80",), allow_unverified=True)
    assert (found.fix.verification.verdict, found.fix.applied) == ("differs", False)


@needs_gpu
@pytest.mark.parametrize(
    ("source", "bits", "condition"),
    [
        ("uint8_t", "0xff", "x == 255"),
        ("__half", "0x7c00", "__hisinf(x) > 0"),
        ("float", "0x3f801000", "x == 1.00048828125f"),
        ("float", "0x00000001", "__float_as_int(x) == 1"),
        ("double", "0xfff0000000000000", "isinf(x) && x < 0"),
    ],
)
def test_the_kernel_finds_the_one_input_that_differs(source, bits, condition, real_gpu):
    result = swept(Probe(source, "int", "return 0;", f"return {condition};"))
    assert result.verdict == "differs"
    assert f"with bits {bits}, the result 0x00000000 is now 0x00000001" in result.reason


HOST_PROGRAM = """
    #include <cstdio>
    int scaled(int a) { return a * 2; }
    int unused_by_main(int a) { return a * 4; }
    int main(int count, char**) { printf("%d\\n", scaled(count)); }
    """
BUILD_AND_RUN = 'g++ -w host.cpp -o program && ./program && echo "in $$ ms"'


def test_a_command_settles_what_it_reaches_and_nothing_else():
    write(HOST_PROGRAM, "host.cpp")
    results = [
        verify(plant(old, new, name="host.cpp"), run=(BUILD_AND_RUN,))[0]
        for old, new in [("a * 2", "a + 1"), ("a * 2", "a * 3"), ("a * 4", "a * 5")]
    ]
    same, other, unreached = results
    assert (same.verdict, same.evidence) == ("identical", "command")
    assert "the machine code differs for the host" in same.notes
    assert other.verdict == "differs" and "was `2` and is now `3`" in other.reason
    assert unreached.verdict == "unverified" and "does not reach the site" in unreached.reason
    assert not Path("program").exists()


@pytest.mark.parametrize(
    ("command", "reason"), [("exit 3", "fails on the original"), ("date +%N", "does not repeat")]
)
def test_a_command_that_shows_nothing_is_no_evidence(command, reason):
    write(HOST_PROGRAM, "host.cpp")
    (result,) = verify(plant("a * 2", "a + 1", name="host.cpp"), run=(command,))
    assert result.verdict == "unverified" and reason in result.reason


@needs_gpu
def test_a_command_on_the_gpu(real_gpu):
    write(
        """
        #include <cstdio>
        __global__ void kernel(int a) { printf("%d\\n", a * 2); }
        int main() { kernel<<<1, 1>>>(1); return cudaDeviceSynchronize(); }
        """,
        "kernel.cu",
    )
    run = ("nvcc -arch=native kernel.cu -o program && ./program",)
    results = [verify(plant("a * 2", new), run=run)[0] for new in ("a + 1", "a + 2")]
    assert [(r.verdict, r.evidence) for r in results] == [
        ("identical", "command"),
        ("differs", "command"),
    ]
