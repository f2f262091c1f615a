from review_support import assert_marked_lines_are_reported, cases, kernel
from support import write

BOTH = "#ifdef __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime.h>\n#endif\n"
LANE = "int lane = threadIdx.x % 32; data[lane] = 0;"
HERE = "  // here"


def check(code, **settings):
    return assert_marked_lines_are_reported(code, "cuda-warp-size", **settings)


@cases(
    lane=kernel(LANE + HERE),
    warp=kernel("int warpId = threadIdx.x / 32; use(warpId);" + HERE),
    mask=kernel("int lane = threadIdx.x & 0x1f; use(lane);" + HERE),
    shift=kernel("int tid = threadIdx.x;\nint wid = tid >> 5; use(wid);" + HERE),
    count=kernel("int warps = (blockDim.x + 31) / 32; use(warps);" + HERE),
    leader=kernel("if ((threadIdx.x % 32) == 0) data[0] = 1;" + HERE),
    sixty_four=kernel("int lane = threadIdx.x % 64; use(lane);" + HERE),
    reduction=kernel("for (int d = 16; d > 0; d /= 2) n += __shfl_down(n, d);" + HERE),
    index_as_argument=kernel(
        "f(threadIdx.x);",
        before="__device__ void f(int id) {\nint lane = id % 32; use(lane);" + HERE + "\n}",
    ),
    macro="#define WARP_SIZE 32" + HERE,
    constant="constexpr int kWarpSize = 32;" + HERE,
    wrong_arm=kernel("#ifdef __HIP_PLATFORM_AMD__\n" + LANE + HERE + "\n#endif"),
    one_stray_instruction=kernel(LANE + HERE + '\nasm volatile("bar.sync 1, 64;");'),
)
def test_a_fixed_size_in_code_for_both_vendors_is_reported(code):
    assert check(BOTH + code + "\n")


@cases(
    built_in=kernel("int lane = threadIdx.x % warpSize; use(lane);"),
    chosen_by_vendor="#ifdef __HIP_PLATFORM_AMD__\n#define WARP_SIZE 64\n#else\n"
    "#define WARP_SIZE 32\n#endif\n" + kernel("int lane = threadIdx.x % WARP_SIZE; use(lane);"),
    nvidia_arm=kernel("#ifndef __HIP_PLATFORM_AMD__\n" + LANE + "\n#endif"),
    amd_arm=kernel("#ifdef __HIP_PLATFORM_AMD__\nint lane = threadIdx.x % 64; use(lane);\n#endif"),
    tile=kernel("int row = threadIdx.x / 32, column = threadIdx.x % 32;"),
    bits=kernel("int word = threadIdx.x >> 5;\nint plane = threadIdx.x / 32;"),
    unused=kernel("int lane = threadIdx.x % 32;"),
    not_an_index=kernel("int warps = n / 32; use(warps);"),
    shuffle_with_a_width=kernel(LANE + "for (int d = 16; d; d /= 2) n += __shfl_down(n, d, 32);"),
    tests_the_size=kernel("if (warpSize == 32) { " + LANE + " }"),
    logical_width="#define WARP_SIZE 32\ntemplate <int width = WARP_SIZE> __device__ int sum(int);",
    template_argument=kernel("constexpr int warp_size = 32;\nn = sum<warp_size>(n);"),
    upper_bound="constexpr int kMaxWarpSize = 64;",
    nvidia_only_file=kernel(LANE + 'asm("bar.sync 1, 64;");\nasm("membar.gl;");'),
)
def test_a_size_that_holds_on_both_is_not_reported(code):
    assert not check(BOTH + code + "\n")


def test_code_for_one_vendor_is_not_reported():
    assert not check(kernel(LANE))
    assert not check(kernel("int lane = threadIdx.x % 64; use(lane);"), name="kernel.hip")


def test_named_targets_decide():
    (finding,) = check(kernel(LANE + HERE), arch=("sm_80", "gfx90a"))
    assert "gfx90a" in finding.trigger
    assert not check(BOTH + kernel(LANE), arch=("sm_80", "gfx1100"))


def test_a_header_of_the_project_shows_that_both_are_meant():
    write(BOTH, "gpu.h")
    assert check(kernel(LANE + HERE, before='#include "gpu.h"'))


def test_a_constant_that_other_files_make_tiles_of_is_not_reported():
    write('#include "sizes.h"\n' + kernel("auto tile = tiled_partition<WARP_SIZE>(b);"), "sum.cu")
    assert not check(BOTH + "#define WARP_SIZE 32\n", name="sizes.h")


def test_a_library_from_outside_does_not(tmp_path):
    (tmp_path / "gpu.h").write_text(BOTH)
    assert not check(kernel(LANE, before="#include <gpu.h>"), include_dirs=(str(tmp_path),))


def test_mscclpp_code_is_for_both_unless_the_targets_say_otherwise():
    include = "#include <mscclpp/core.hpp>"
    assert check(kernel(LANE + HERE, before=include))
    assert not check(kernel(LANE, before=include), arch=("sm_90",))
