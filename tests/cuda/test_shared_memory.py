"""The rules that run an example block: races, copies, alignment, bounds and launches."""

from review_support import assert_marked_lines_are_reported as check
from review_support import cases, kernel

HERE = "  // here\n"
TILE = "__shared__ float tile[128];\nint t = threadIdx.x;\n"
WRITE, SYNC, READ = "tile[t] = data[t];", "__syncthreads();\n", "data[t] = tile[127 - t];"
LAUNCH = "void go(float* d, int n) { run<<<1, 128>>>(d, n); }"
REDUCE = """__device__ float total(float x) {
  __shared__ float parts[32];
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = x;
  __syncthreads();
  return parts[0] + parts[3];
}"""
SCAN = "using Scan = cub::BlockScan<float, 128>;\n__shared__ typename Scan::TempStorage storage;\n"
SUM = "Scan(storage).InclusiveSum(data[0], data[1]);"


def tiled(body, **around):
    return kernel(TILE + body, **{"after": LAUNCH, **around})


def rows(body):
    return tiled("for (int r = 0; r < n; ++r) {\n" + body + "}")


@cases(
    read_after_write=tiled(f"{WRITE}\n{READ}{HERE}"),
    without_a_launch=tiled(f"{WRITE}\n{READ}{HERE}", after=""),
    back_edge=rows(f"{WRITE}{HERE}{SYNC}{READ}\n"),
    skipped_by_continue=rows(f"{WRITE}{HERE}{SYNC}{READ}\nif (n > 9) continue;\n{SYNC}"),
    last_step_of_a_reduction=tiled(
        f"{WRITE}\nfor (int s = 64; s > 0; s /= 2) {{\n{SYNC}"
        f"if (t < s) tile[t] += tile[t + s];\n}}\ndata[t] = tile[0];{HERE}"
    ),
    scalar=tiled(f"__shared__ float top;\nif (t == 0) top = data[0];\ndata[t] /= top;{HERE}"),
    through_a_pointer=tiled(f"float* end = tile + 127;\n{WRITE}\ndata[t] = *(end - t);{HERE}"),
    through_a_macro=tiled(f"{WRITE}\ndata[t] = AT(127 - t);{HERE}", before="#define AT(i) tile[i]"),
    histogram=tiled(f"tile[t] = 0;\natomicAdd(&tile[int(data[t])], 1);{HERE}"),
    helper_called_twice=kernel(
        "data[0] = total(data[1]);\ndata[2] = total(data[3]);",
        before=REDUCE.replace("= x;", "= x;  // here"),
        after=LAUNCH,
    ),
    cub_storage=kernel(f"{SCAN}{SUM}\n{SUM}{HERE}"),
    warp_barrier_between_warps=tiled(f"{WRITE}\n__syncwarp();\n{READ}{HERE}"),
)
def test_a_race_is_reported_at_the_second_access(code):
    check(code, "cuda-shared-race")


@cases(
    own_slot=tiled(f"{WRITE}\ndata[t] = tile[t];"),
    both_barriers=rows(f"{WRITE}\n{SYNC}{READ}\n{SYNC}"),
    double_buffer=kernel(
        "__shared__ float two[2][128];\nfor (int r = 0; r < n; ++r) {\n"
        f"two[r % 2][threadIdx.x] = data[r];\n{SYNC}data[r] = two[r % 2][127 - threadIdx.x];\n}}",
        after=LAUNCH,
    ),
    disjoint_halves=tiled(f"{WRITE}\n{SYNC}if (t < 64) tile[t] += tile[t + 64];"),
    within_a_warp=tiled(f"{WRITE}\n__syncwarp();\ndata[t] = tile[t ^ 1];"),
    one_warp=tiled(f"{WRITE}\ndata[t] = tile[31 - t];", after=LAUNCH.replace("128", "32")),
    atomics=tiled("atomicAdd(&tile[t % 2], 1);\natomicAdd(&tile[0], 1);"),
    barrier_in_a_callee=tiled(
        f"{WRITE}\nmeet();\n{READ}", before=f"__device__ void meet() {{{SYNC}}}"
    ),
    unseen_callee=tiled(f"{WRITE}\nelsewhere();\n{READ}"),
    all_write_the_same=tiled("tile[0] = n;\ndata[t] = tile[0];"),
    unknown_role=tiled(f"if (role() != 0) return;\n{WRITE}\n{READ}"),
    own_part_by_data=tiled("tile[t] = 0;\ntile[t / 32 * 32 + int(data[t])] += 1;"),
    instances_of_a_template=kernel(
        "data[0] = total<1>(data[1]);\ndata[2] = total<2>(data[3]);",
        before=f"template <int N> {REDUCE}",
        after=LAUNCH,
    ),
    cub_with_a_barrier=kernel(f"{SCAN}{SUM}\n{SYNC}{SUM}"),
    only_for_small_arguments=kernel(
        "extern __shared__ float a[];\na[threadIdx.x] = 1;\n(a + n)[threadIdx.x] = 2;", after=LAUNCH
    ),
)
def test_ordered_or_disjoint_accesses_are_no_race(code):
    check(code, "cuda-shared-race")


COPY = "__pipeline_memcpy_async(&tile[{}], data, 4);\n__pipeline_commit();\n"
TWO = "__shared__ float next[128];\n" + COPY.format("t") + COPY.format("t").replace("tile", "next")
PTX = (
    'asm("cp.async.ca.shared.global [%0], [%1], 4;" ::'
    '"r"(unsigned(__cvta_generic_to_shared(tile + t))), "l"(data));\n'
    'asm("cp.async.commit_group;");\n'
)


@cases(
    barrier_only=tiled(f"{COPY.format('t')}{SYNC}{READ}{HERE}"),
    group_in_flight=tiled(f"{TWO}__pipeline_wait_prior(1);\ndata[t] = next[t];{HERE}"),
    older_group=tiled(f"{TWO}__pipeline_wait_prior(1);\ndata[t] = tile[t];"),
    assembly=tiled(f"{PTX}data[t] = tile[t];{HERE}"),
    assembly_waited=tiled(f'{PTX}asm("cp.async.wait_group 0;");\ndata[t] = tile[t];'),
    released=tiled(
        "cuda::memcpy_async(tile + t, data, 4, pipe);\npipe.producer_commit();\n"
        f"pipe.consumer_release();{HERE}"
    ),
)
def test_a_copy_must_be_waited_for(code):
    check(code, "cuda-async-wait")


def test_a_wait_is_no_barrier():
    check(tiled(f"{COPY.format('t')}__pipeline_wait_prior(0);\n{READ}{HERE}"), "cuda-shared-race")


@cases(
    padded_rows=kernel(
        f"__shared__ float m[128][5];\n*(float4*)m[threadIdx.x] = float4();{HERE}", after=LAUNCH
    ),
    whole_vectors=kernel(
        "__shared__ float m[128][8];\n*(float4*)m[threadIdx.x] = float4();", after=LAUNCH
    ),
    by_thread=kernel(f"float2 v = *reinterpret_cast<float2*>(data + threadIdx.x);{HERE}"),
    callers_offset=kernel("float4 v = reinterpret_cast<float4*>(data + 1)[threadIdx.x];"),
)
def test_alignment(code):
    check(code, "cuda-misaligned-access")


INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;\n"


def covering(body, size="n", first=""):
    launch = "run<<<(n + 255) / 256, 256>>>(d, n);"
    return kernel(
        INDEX + body,
        after=f"void go(int n) {{ {first} float* d; cudaMalloc(&d, {size} * 4); {launch} }}",
    )


@cases(
    unguarded=covering(f"data[i] = 0;{HERE}"),
    guarded=covering("if (i < n) data[i] = 0;"),
    clamped=covering("data[min(i, n - 1)] = 0;"),
    padded=covering("data[i] = 0;", "(n + 256)"),
    asserted=covering("data[i] = 0;", first="assert(n % 256 == 0);"),
    off_by_one=kernel(f"{INDEX}if (i > n) return;{HERE}data[i] = 0;"),
    offsets_of_rows=kernel(f"{INDEX}if (i > n) return;\ndata[i] = i == n;"),
    shared_array=tiled(f"tile[2 * t] = 0;{HERE}"),
)
def test_bounds(code):
    check(code, "cuda-missing-bounds-check")


def launched(sizes, body="", first=""):
    return kernel(body, after=f"void go(float* d, int n) {{ {first}\nrun<<<{sizes}>>>(d, n);")


DYNAMIC = "extern __shared__ float s[];\ns[threadIdx.x] = 0;"
LOOP = "for (int r = blockIdx.y; r < n; r += gridDim.y) data[r] = 0;"


@cases(
    threads=launched("1, dim3(64, 32)"),
    rows=launched("dim3(1, 70000), 32"),
    unclamped=launched("dim3(1, n), 32", LOOP),
    elements_for_bytes=launched("1, n, n", DYNAMIC),
    no_opt_in=launched("1, 32, 64 * 1024"),
)
def test_a_launch_that_cannot_work(code):
    check(code.rstrip() + HERE + "}", "cuda-launch-geometry")


@cases(
    unknown=launched("dim3(n, n), n"),
    clamped=launched("dim3(1, min(n, 65535)), 32", LOOP),
    bytes=launched("1, n, n * sizeof(float)", DYNAMIC),
    opt_in=launched("1, 32, 64 * 1024", first="auto k = run; cudaFuncSetAttribute(k, a, 65536);"),
)
def test_a_launch_that_may_work(code):
    check(code + "}", "cuda-launch-geometry")
