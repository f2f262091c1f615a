from review_support import assert_marked_lines_are_reported as check
from review_support import cases, kernel

HERE = "  // here\n"
PLACE = "blockIdx.x * blockDim.x + threadIdx.x"
ROW = "data[blockIdx.x * stride] = 0;"


@cases(
    widened_after=kernel(f"int64_t i = {PLACE};{HERE}"),
    times_a_size=kernel(f"link(n * n * sizeof(float));{HERE}"),
    int_throughout=kernel(f"int i = {PLACE};"),
    wide_operand=kernel("size_t i = blockIdx.x * size_t(n);"),
    bounded_grid=kernel(
        f"size_t i = {PLACE};", after="void go(int n) { run<<<min(n, 99), 32>>>(0, n); }"
    ),
    loop_over_the_grid=kernel(f"for (size_t i = {PLACE}; i < n; i += gridDim.x) {{}}"),
    shared_index=kernel("__shared__ float s[9];\ns[size_t(n * n)] = 0;"),
    narrowed_stride=kernel(
        ROW,
        "float* data, int stride",
        after=f"void go(Tensor x) {{\nint stride = x.stride(0);{HERE}"
        "run<<<x.size(0), 1>>>(0, stride); }",
    ),
)
def test_overflow(code):
    check(code, "cuda-index-overflow")


POLL = "while (*ready == 0) {}"
READ = "data[threadIdx.x] = in[threadIdx.x];"
GET = "link->get(0, n, threadIdx.x, blockDim.x);"
FIRST = "blockIdx.x == 0 && threadIdx.x == 0"


def receiver(body):
    return kernel(body, "float* data, float* in, int n, Link* link, volatile int* ready")


@cases(
    one_thread=receiver(f"if (threadIdx.x == 0) {POLL}\n{READ}{HERE}"),
    with_a_barrier=receiver(f"if (threadIdx.x == 0) {POLL}\n__syncthreads();\n{READ}"),
    all_wait=receiver(f"{POLL}\n{READ}"),
    other_data_first=receiver(f"if (threadIdx.x == 0) {POLL}\n{READ}\n__syncthreads();"),
    one_block=receiver(f"if ({FIRST}) link->wait();\n__syncthreads();\n{GET}{HERE}"),
    grid_barrier=receiver(f"if ({FIRST}) link->wait();\nsyncer.sync(gridDim.x);\n{GET}"),
)
def test_waits(code):
    check(code, "cuda-wait-without-barrier")


SPREAD = f"data[{PLACE}] = 0;\n__syncthreads();\n"
PUT = "link->put(0, 0, n, threadIdx.x, blockDim.x);\n__syncthreads();\n"


@cases(
    one_block_for_all=receiver(f"{SPREAD}if ({FIRST}) link->signal();{HERE}"),
    each_block_for_itself=receiver(f"{SPREAD}if (threadIdx.x == 0) link->signal();"),
    last_block=receiver(
        f"{READ}\n__threadfence();\nif (threadIdx.x == 0) {{\natomicAdd(in + n, 1);{HERE}}}"
    ),
    lane_zero=receiver(f"{READ}\nif (threadIdx.x % 32 == 0) link->signal();{HERE}"),
    relaxed=receiver(f"{PUT}if (threadIdx.x == 0) link->relaxedSignal();{HERE}"),
    fenced=receiver(
        f"{PUT}if (threadIdx.x == 0) {{ __threadfence_system(); link->relaxedSignal(); }}"
    ),
)
def test_signals_beyond_one_block(code):
    check(code, "cuda-signal-before-barrier")
