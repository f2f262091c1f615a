from review_support import assert_marked_lines_are_reported, cases, kernel

HERE = "  // here\n"
WRITE = "data[blockIdx.x] = 1.0f;\n"
FENCE = "__threadfence_block();"
WAITER = "__global__ void await(volatile int* turn) { while (turn[0] == 0) {} }"
ONE_BLOCK = "void start() { run<<<1, 256>>>(0, 0, 0, 0); }"


def check(code):
    return assert_marked_lines_are_reported(code, "cuda-narrow-scope")


def publisher(body, **around):
    return kernel(body, "float* data, int* total, volatile int* ready, int* turn", **around)


@cases(
    shared_counter=publisher("atomicAdd_block(total, 1);" + HERE),
    shared_bins=publisher("atomicAdd_block(&total[threadIdx.x % 8], 1);" + HERE),
    bins_chosen_by_data=publisher(
        "int i = blockIdx.x * blockDim.x + threadIdx.x;\natomicAdd_block(&total[turn[i]], 1);"
        + HERE
    ),
    device_variable=publisher("atomicMax_block(&most, 1);" + HERE, before="__device__ int most;"),
    atomic_ref=publisher(
        "cuda::atomic_ref<int, cuda::thread_scope_block> sum(*total);\nsum.fetch_add(1);" + HERE
    ),
    hip=publisher(
        "__hip_atomic_fetch_add(total, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);" + HERE
    ),
    assembly=publisher('asm("red.relaxed.cta.global.add.u32 [%0], 1;" ::"l"(total));' + HERE),
    helper=publisher(
        "count(total);",
        before="__device__ void count(int* p) {\natomicAdd_block(p, 1);" + HERE + "}",
    ),
    flag_for_another_kernel=publisher(
        "atomicExch_block(turn, 1);" + HERE, after=WAITER + ONE_BLOCK
    ),
    flag_for_the_next_block=publisher(
        "while (atomicAdd(&turn[blockIdx.x], 0) == 0) {}\n"
        "atomicExch_block(&turn[blockIdx.x + 1], 1);" + HERE
    ),
    fence_before_a_flag=publisher(WRITE + FENCE + HERE + "ready[blockIdx.x] = 1;"),
    fence_before_a_ticket=publisher(WRITE + FENCE + HERE + "int ticket = atomicAdd(total, 1);"),
    fence_and_barrier=publisher(
        WRITE + FENCE + HERE + "__syncthreads();\nif (threadIdx.x == 0) *ready = 1;"
    ),
    fence_in_assembly=publisher(WRITE + 'asm volatile("membar.cta;");' + HERE + "*ready = 1;"),
    fence_of_libcudacxx=publisher(
        WRITE + "cuda::atomic_thread_fence(order, cuda::thread_scope_block);" + HERE + "*ready = 1;"
    ),
)
def test_a_block_scope_that_other_blocks_rely_on_is_reported(code):
    assert check(code)


@cases(
    device_scope=publisher("atomicAdd(total, 1);\n" + FENCE),
    shared_memory=publisher("__shared__ int sum;\natomicAdd_block(&sum, 1);"),
    pointer_to_shared_memory=publisher(
        "extern __shared__ int pool[];\nint* bins = pool + 4;\natomicAdd_block(bins + 1, 1);"
    ),
    own_slot=publisher("atomicAdd_block(&total[blockIdx.x], 1);"),
    own_slice=publisher("total += blockIdx.x * 64;\natomicAdd_block(total + threadIdx.x, 1);"),
    own_slice_by_data=publisher(
        "int* bins = total + blockIdx.x * 64;\natomicAdd_block(&bins[turn[threadIdx.x]], 1);"
    ),
    one_block_launched=publisher("atomicAdd_block(total, 1);", after=ONE_BLOCK),
    one_block_acts=publisher("if (blockIdx.x == 0) atomicAdd_block(total, 1);"),
    unknown_pointer="__device__ void count(int* p) { atomicAdd_block(p, 1); }",
    flag_in_shared_memory=publisher(
        "__shared__ volatile int done;\n" + WRITE + FENCE + "done = 1;"
    ),
    wider_fence_too=publisher(WRITE + FENCE + "__threadfence();\n*ready = 1;"),
    releasing_flag=publisher(
        WRITE + FENCE + "cuda::atomic_ref<int> done(*turn);\ndone.store(1, memory_order_release);"
    ),
    flag_for_its_own_block=publisher(
        "if (threadIdx.x == 0) {" + WRITE + FENCE + "ready[blockIdx.x] = 1; }\n"
        "while (ready[blockIdx.x] == 0) {}"
    ),
    nothing_published=publisher(FENCE + "*ready = 1;"),
    no_flag=publisher(WRITE + FENCE + "total[blockIdx.x] = 1;"),
)
def test_a_block_scope_that_is_enough_is_not_reported(code):
    assert not check(code)


def test_the_advice_names_the_wider_form():
    (finding,) = check(publisher("atomicAdd_block(total, 1);" + HERE))
    assert finding.advice.startswith("use `atomicAdd` in place of `atomicAdd_block`")
