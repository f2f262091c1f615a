from review_support import assert_marked_lines_are_reported, cases, kernel
from support import write

from isomod import Severity

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
BARRIER = "\n__syncthreads();  // here\n"
HELPER = "__device__ void settle() { __syncthreads(); }"


def check(code, **settings):
    return assert_marked_lines_are_reported(code, "cuda-divergent-barrier", **settings)


def launch(sizes, arguments="data, n", guard=""):
    return f"void start(float* data, int n) {{ {guard} run<<<{sizes}>>>({arguments}); }}"


@cases(
    one_thread=kernel("if (threadIdx.x == 0) {" + BARRIER + "}"),
    else_arm=kernel("if (threadIdx.x < 8) data[0] = 1; else {" + BARRIER + "}"),
    both_arms=kernel("if (threadIdx.x % 2) {" + BARRIER + "} else { __syncthreads(); }"),
    second_axis=kernel("if (threadIdx.y == 0) {" + BARRIER + "}"),
    flag=kernel(INDEX + "bool active = i < n;\nif (active) {" + BARRIER + "}"),
    flag_set_in_a_branch=kernel(
        "bool on = false;\nif (threadIdx.x < 4) on = true;\nif (on) {" + BARRIER + "}"
    ),
    own_data=kernel("if (data[threadIdx.x] > 0.5f) {" + BARRIER + "}"),
    early_return=kernel(INDEX + "if (i >= n) return;" + BARRIER),
    return_in_a_later_pass=kernel(
        "for (int k = 0; k < n; ++k) {" + BARRIER + "if (threadIdx.x > k) return;\n}"
    ),
    loop_break=kernel(
        "for (int k = 0; k < n; ++k) {\nif (data[threadIdx.x] < k) break;" + BARRIER + "}"
    ),
    loop_continue=kernel(
        "for (int k = 0; k < n; ++k) {\nif (threadIdx.x >= k) continue;" + BARRIER + "}"
    ),
    strided_loop=kernel("for (int i = threadIdx.x; i < n; i += blockDim.x) {" + BARRIER + "}"),
    strided_while=kernel(INDEX + "while (i < n) {" + BARRIER + "i += blockDim.x * gridDim.x;\n}"),
    tree_reduction=kernel(
        "for (int s = blockDim.x / 2; s > 0; s >>= 1) {\nif (threadIdx.x < s) {" + BARRIER + "}}"
    ),
    switch=kernel("switch (threadIdx.x / 32) {\ncase 0:" + BARRIER + "break;\ndefault: break;\n}"),
    short_circuit=kernel("bool any = threadIdx.x < 8 && __syncthreads_or(n);  // here"),
    helper=kernel("if (threadIdx.x < 8) settle();  // here", before=HELPER),
    macro=kernel("if (threadIdx.x < 8) WAIT();  // here", before="#define WAIT() __syncthreads()"),
    closure=kernel("auto wait = [&] { __syncthreads(); };\nif (threadIdx.x < 8) wait();  // here"),
    index_as_argument=kernel(
        "step(threadIdx.x);",
        before="__device__ void step(int id) {\nif (id < 8) {" + BARRIER + "}}",
    ),
    index_from_a_function=kernel(
        "if (me() < 8) {" + BARRIER + "}", before="__device__ int me() { return threadIdx.x; }"
    ),
    lane_from_assembly=kernel(
        'int lane;\nasm("mov.u32 %0, %%laneid;" : "=r"(lane));\nif (lane == 0) {' + BARRIER + "}"
    ),
    cooperative_group=kernel(
        "auto block = cg::this_thread_block();\nif (block.thread_rank() < 8) block.sync();  // here"
    ),
    assembly=kernel('if (threadIdx.x < 8) asm volatile("bar.sync 0;");  // here'),
    launch_too_wide=kernel("if (threadIdx.x >= 64) return;" + BARRIER, after=launch("1, 128")),
    launch_rounded_up=kernel(
        INDEX + "if (i >= n) return;" + BARRIER, after=launch("(n + 255) / 256, 256")
    ),
    one_arm_of_an_if=kernel(
        "#ifdef FAST\nn = 0;\n#else\nif (threadIdx.x) return;\n#endif" + BARRIER
    ),
    beside_a_parse_error="void odd() { APPLY(+, float); }"
    + kernel("if (threadIdx.x) {" + BARRIER + "}"),
)
def test_a_barrier_that_some_threads_miss_is_reported(code):
    assert check(code)


@cases(
    argument=kernel("if (n > 4) __syncthreads();"),
    block_index=kernel("if (blockIdx.x >= n) return;\n__syncthreads();"),
    shared_flag=kernel(
        "__shared__ bool last;\nif (threadIdx.x == 0) last = data[0] > 0;\n__syncthreads();\n"
        "if (last) __syncthreads();"
    ),
    shared_behind_a_reference=kernel(
        "extern __shared__ int raw[];\nint& count = *raw;\nif (threadIdx.x == 0) count = n;\n"
        "__syncthreads();\nif (count > 0) __syncthreads();"
    ),
    shared_by_a_macro=kernel(
        "SHARED bool last;\nif (threadIdx.x == 0) last = false;\n"
        "__syncthreads();\nif (last) __syncthreads();"
    ),
    only_where_sizes_are_whole=kernel(
        INDEX + "if (n % blockDim.x == 0) {\nif (i >= n) return;\n__syncthreads();\n}"
    ),
    load_for_the_block=kernel("if (data[blockIdx.x] > 0) __syncthreads();"),
    vote=kernel("while (__syncthreads_or(data[threadIdx.x] > 0)) { __syncthreads(); }"),
    overwritten=kernel("int i = threadIdx.x;\ni = blockIdx.x;\nif (i < n) __syncthreads();"),
    shadowed=kernel("int i = threadIdx.x;\nfor (int i = 0; i < n; ++i) __syncthreads();"),
    cancels_out=kernel(INDEX + "if (i - threadIdx.x < n) __syncthreads();"),
    row_of_the_block=kernel(INDEX + "if (i / blockDim.x >= n) return;\n__syncthreads();"),
    return_afterwards=kernel("__syncthreads();\nif (threadIdx.x) return;\ndata[0] = 1;"),
    break_of_an_inner_loop=kernel(
        "for (int k = 0; k < n; ++k) {\nfor (;;) { if (threadIdx.x) break; }\n__syncthreads();\n}"
    ),
    return_from_a_closure=kernel(
        "auto put = [&] { if (threadIdx.x) return; data[0] = 1; };\nput();\n__syncthreads();"
    ),
    return_after_a_trap=kernel("if (threadIdx.x >= n) { __trap(); return; }\n__syncthreads();"),
    warp_barrier=kernel("if (threadIdx.x < 32) __syncwarp();"),
    tile=kernel(
        "auto tile = cg::tiled_partition<32>(cg::this_thread_block());\n"
        "if (threadIdx.x < 32) tile.sync();"
    ),
    counted_barrier=kernel('if (threadIdx.x < 64) asm volatile("bar.sync 1, 64;");'),
    warps_with_roles=kernel(
        "int warp = threadIdx.x / 32;\n"
        "if (warp == 0) { data[0] = 1; __syncthreads(); } else { __syncthreads(); }"
    ),
    launch_fits=kernel("if (threadIdx.x >= 64) return;\n__syncthreads();", after=launch("4, 64")),
    launch_is_exact=kernel(
        INDEX + "if (i >= n) return;\n__syncthreads();", after=launch("4, 64", "data, 256")
    ),
    launch_rounded_down=kernel(
        INDEX + "if (i >= n) return;\n__syncthreads();", after=launch("n / 256, 256")
    ),
    launch_by_the_bound=kernel(
        "if (threadIdx.x >= n) return;\n__syncthreads();",
        after="void start(float* data, int n) { dim3 block(n); run<<<1, block>>>(data, n); }",
    ),
    launch_size_assigned=kernel(
        "if (threadIdx.x >= 64) return;\n__syncthreads();",
        after=launch("1, block", guard="dim3 block(512); block = 64;"),
    ),
    launch_size_by_axis=kernel(
        "if (threadIdx.x >= 64 || threadIdx.y) return;\n__syncthreads();",
        after=launch("1, block", guard="dim3 block; block.x = 64;"),
    ),
    only_if_both_are_zero=kernel(
        "if (m == 0 && threadIdx.x == 0) data[0] = 0; else if (m == n) return;\n__syncthreads();",
        "float* data, int m, int n",
    ),
    launch_in_another_arm=kernel(
        "if (threadIdx.x >= 64) return;\n__syncthreads();",
        after=f"#ifdef NO_GPU\nvoid start() {{}}\n#else\n{launch('1, 64')}\n#endif",
    ),
    host_asserts=kernel(
        INDEX + "if (i >= n) return;\n__syncthreads();",
        after=launch("(n + 255) / 256, 256", guard="assert(n % 256 == 0);"),
    ),
    host_returns=kernel(
        INDEX + "if (i >= n) return;\n__syncthreads();",
        after=launch("(n + 255) / 256, 256", guard="if (n % 256 != 0) return;"),
    ),
    host_throws=kernel(
        INDEX + "if (i >= n) return;\n__syncthreads();",
        after=launch("(n + 255) / 256, 256", guard="if (n % 256) { throw Unaligned(n); }"),
    ),
    launch_bounds="__global__ void __launch_bounds__(64) run() {\n"
    "if (threadIdx.x < 64) __syncthreads();\n}",
    whole_passes=kernel(
        "for (int i = threadIdx.x; i < 1024; i += blockDim.x) __syncthreads();",
        after=launch("1, 256"),
    ),
    unseen_constant=kernel(
        "for (int c = threadIdx.x % 32; c < Traits::COLS; c += 32) settle();", before=HELPER
    ),
    size_of_a_vector=kernel(
        "if (threadIdx.y >= sizeof(int4) / sizeof(half)) return;\n__syncthreads();",
        after=launch("1, dim3(32, 8)"),
    ),
    child_launch=kernel(
        "if (threadIdx.x == 0) child<<<1, 64>>>();",
        before="__global__ void child() { __syncthreads(); }",
    ),
    commented_out=kernel("if (threadIdx.x) { /* __syncthreads(); */ }"),
    dead_code=kernel("#if 0\nif (threadIdx.x) return;\n#endif\n__syncthreads();"),
    silenced=kernel("if (threadIdx.x) __syncthreads();  // isomod: ignore[cuda-divergent-barrier]"),
)
def test_a_barrier_that_the_block_agrees_on_is_not_reported(code):
    assert not check(code)


def test_the_finding_names_threads_that_disagree():
    (finding,) = check(kernel("if (threadIdx.x < 64) {" + BARRIER + "}", after=launch("1, 128")))
    assert finding.severity == Severity.ERROR
    assert "`threadIdx.x < 64`" in finding.message
    assert finding.trigger == (
        "with 128 threads a block, thread 0 of block 0 waits here while thread 64 does not"
    )


def test_a_return_is_an_error_only_if_the_thread_goes_on():
    helper = "__device__ void step() {\nif (threadIdx.x > 8) return;" + BARRIER + "}"
    (last,) = check(kernel("step();", before=helper))
    (earlier,) = check(kernel("step();\ndata[0] = 1;", before=helper))
    assert (last.severity, earlier.severity) == (Severity.WARNING, Severity.ERROR)


def test_a_barrier_is_seen_in_an_included_file():
    write(HELPER, "settle.cuh")
    assert check(kernel("if (threadIdx.x) settle();  // here", before='#include "settle.cuh"'))


def test_a_launch_is_seen_in_a_file_that_includes_the_kernel():
    write('#include "run.cuh"\n' + launch("1, 64"), "main.cu")
    assert not check(kernel("if (threadIdx.x < 64) __syncthreads();"), name="run.cuh")


@cases(
    macro_that_names_itself=kernel("if (N < 3) __syncthreads();", before="#define N (N + 1)"),
    recursion=kernel("if (f(n)) __syncthreads();", before="__device__ int f(int n) {return f(n);}"),
    division_by_zero=kernel("if (threadIdx.x / 0) __syncthreads();"),
    own_initialiser=kernel("int k = k;\nif (k) __syncthreads();"),
    long_sum=kernel("int k = " + " + ".join(["n"] * 550) + ";\nif (k) __syncthreads();"),
    long_chain=kernel("int k = n;\n" + "k = k * 3 + k;\n" * 600 + "if (k) __syncthreads();"),
    cut_off="__global__ void run(int n) { if (n) { __syncthreads(",
)
def test_odd_code_is_no_crash(code):
    assert not check(code)
