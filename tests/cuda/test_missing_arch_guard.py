import json

import pytest
from review_support import assert_marked_lines_are_reported, cases, kernel
from support import write

from isomod import Severity

STORE = 'asm volatile("multimem.st.relaxed.sys.global.b32 [%0], 1;" ::"l"(data));'
COPY = 'asm volatile("cp.async.wait_all;");'
HERE = "  // here\n"
HELPER = "__device__ inline void spread(float* data) {\n" + STORE + "\n}\n"


def check(code, arch=("sm_80", "sm_90"), **settings):
    return assert_marked_lines_are_reported(code, "cuda-missing-arch-guard", arch=arch, **settings)


def under(condition, code):
    return f"#if {condition}\n{code}\n#endif"


@cases(
    assembly=kernel(STORE + HERE),
    in_pieces=kernel('asm("{\\n\\t"' + HERE + '"elect." "sync _|p, -1;\\n}");'),
    intrinsic=kernel("auto cluster = cg::this_cluster();" + HERE),
    guard_too_low=kernel(under("__CUDA_ARCH__ >= 800", STORE + HERE)),
    wrong_arm=kernel(under("__CUDA_ARCH__ >= 900", "#else\n" + STORE + HERE)),
    toolkit_guard=kernel(under("CUDART_VERSION >= 12010", STORE + HERE)),
    test_at_run_time=kernel("if (n) " + STORE + HERE),
    helper=kernel("spread(data);", before=HELPER.replace(STORE, STORE + HERE)),
    macro=kernel("SPREAD(data);" + HERE, before="#define SPREAD(data) " + STORE),
    exported_function="__device__ void spread(float* data) {\n" + STORE + HERE + "}",
    needs_the_suffix=kernel(
        under("__CUDA_ARCH__ >= 900", 'asm("wgmma.fence.sync.aligned;");' + HERE)
    ),
)
def test_an_instruction_that_a_target_lacks_is_reported(code):
    (finding,) = check(code)
    assert finding.severity == Severity.ERROR


@cases(
    guarded=kernel(under("defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900", STORE)),
    else_arm=kernel(under("__CUDA_ARCH__ < 900", "__trap();\n#else\n" + STORE)),
    whole_kernel=under("!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900", kernel(STORE)),
    derived_macro=under("__CUDA_ARCH__ >= 900", "#define HAS_IT")
    + kernel(under("defined HAS_IT", STORE)),
    unknown_macro=kernel(under("WITH_MULTICAST", STORE)),
    guarded_call=kernel(under("__CUDA_ARCH__ >= 900", "spread(data);"), before=HELPER),
    guarded_macro=kernel(
        "SPREAD(data);",
        before=under(
            "__CUDA_ARCH__ >= 900", f"#define SPREAD(data) {STORE}\n#else\n#define SPREAD(d)"
        ),
    ),
    unused_helper=kernel("", before=HELPER),
    other_overload=kernel("spread(n);", before=HELPER + "__device__ void spread(int n) {}"),
    if_constexpr="template <bool On>" + kernel("if constexpr (On) " + STORE),
    if_target=kernel("NV_IF_TARGET(NV_PROVIDES_SM_90, (cg::this_cluster();))"),
    old_enough=kernel(COPY),
    only_named=kernel('printf("multimem.st.relaxed");  // asm("multimem.st.b32 [%0], 1;")'),
    own_fallback=kernel(
        "float2 sum = __fadd2_rn(a, b);",
        "float2 a, float2 b",
        before=under("__CUDA_ARCH__ < 1000", "__device__ float2 __fadd2_rn(float2 a, float2 b) {}"),
    ),
)
def test_guarded_code_is_not_reported(code):
    assert not check(code)


def test_a_use_in_a_header_is_reported_at_the_call():
    write(f"#ifndef SPREAD_H\n#define SPREAD_H\n{HELPER}#endif\n", "spread.cuh")
    (finding,) = check(kernel("spread(data);" + HERE, before='#include "spread.cuh"'))
    assert "`spread` uses `multimem.st" in finding.message
    assert "__CUDA_ARCH__ >= 900" in finding.advice


def test_defines_settle_a_condition():
    assert check(kernel(under("WITH_MULTICAST", STORE + HERE)), defines=("WITH_MULTICAST=1",))


def test_each_vendor_lacks_the_instructions_of_the_other():
    assert check(kernel('asm("membar.gl;");' + HERE), arch=("gfx942",))
    assert check(kernel("__builtin_amdgcn_s_sleep(1);" + HERE))
    guarded = under("defined(__HIP_PLATFORM_AMD__)", "__builtin_amdgcn_s_sleep(1);\n#else\n" + COPY)
    assert not check(kernel(guarded), arch=("sm_80", "gfx942"))


@pytest.mark.parametrize(("target", "mark"), [("sm_80", HERE), ("sm_90", "")])
def test_compile_commands_name_the_targets_of_each_file(target, mark):
    commands = [
        {"directory": ".", "file": "kernel.cu", "command": f"nvcc -arch={target} kernel.cu"},
        {"directory": ".", "file": "old.cu", "command": "nvcc -arch=sm_75 old.cu"},
    ]
    write(json.dumps(commands), "compile_commands.json")
    check(kernel(STORE + mark), arch=())


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("CMakeLists.txt", 'set(CMAKE_CUDA_ARCHITECTURES "75;90")'),
        ("CMakeLists.txt", "set(DEMO_GPU_ARCHS 75 80)"),
        ("setup.py", 'cuda_archs = "7.5;9.0a"'),
        ("Makefile", "FLAGS = -gencode arch=compute_75,code=sm_75"),
        ("setup.py", 'os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.5;9.0+PTX")'),
    ],
)
def test_a_target_from_a_build_script_gives_a_warning(script, line):
    write(line, script)
    (finding,) = check(kernel("// Fast on Hopper.\n" + COPY + HERE), arch=())
    assert finding.severity == Severity.WARNING
    assert f"sm_75 (the oldest that {script} names" in finding.trigger


def test_a_nested_package_does_not_take_the_targets_of_the_outer_project():
    write("FLAGS = -arch=sm_75", "Makefile")
    assert check(kernel(COPY + HERE), arch=(), name="extra/kernel.cu")
    write("setup()", "extra/setup.py")
    assert not check(kernel(COPY), arch=(), name="extra/kernel.cu")


def test_common_instructions_are_on_the_oldest_target():
    write("FLAGS = -arch=sm_35", "Makefile")
    assert not check(kernel('asm("membar.gl;");'), arch=())


def test_a_file_that_names_its_gpu_outweighs_a_guess():
    assert check(kernel(STORE + HERE), arch=())
    assert not check(kernel(STORE), arch=(), name="spread_sm90.cu")
    assert not check("// Needs Hopper.\n" + kernel(STORE), arch=())
