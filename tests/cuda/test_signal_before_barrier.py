from review_support import assert_marked_lines_are_reported, cases, kernel

WRITE = "for (int i = threadIdx.x; i < n; i += blockDim.x) data[i] = i;\n"
SIGNAL = "if (threadIdx.x == 0) link->signal();"
HERE = "  // here\n"
FILL = "__device__ void fill(float* data, int n) {\n" + WRITE + "%s }"
WAITER = "__global__ void await(volatile int* turn) { while (*turn == 0) {} }"


def check(code):
    return assert_marked_lines_are_reported(code, "cuda-signal-before-barrier")


def sender(body, **around):
    return kernel(body, "float* data, int n, Link* link, int* ready, int* turn", **around)


@cases(
    method=sender(WRITE + SIGNAL + HERE),
    one_thread_per_peer=sender(WRITE + "if (threadIdx.x < 7) link[threadIdx.x].signal();" + HERE),
    put_with_signal=sender(WRITE + "if (threadIdx.x == 0) link->putWithSignal(0, n);" + HERE),
    channel_put=sender("link->put(0, 0, n, threadIdx.x, blockDim.x);\n" + SIGNAL + HERE),
    channel_write=sender("link->write(threadIdx.x, n);\n" + SIGNAL + HERE),
    barrier_too_early=sender("__syncthreads();\n" + WRITE + SIGNAL + HERE),
    barrier_too_late=sender(WRITE + SIGNAL + HERE + "__syncthreads();"),
    fence_in_every_writer=sender(WRITE + "__threadfence_system();\n" + SIGNAL + HERE),
    warp_barrier_only=sender(WRITE + "__syncwarp();\n" + SIGNAL + HERE),
    fence_in_the_sender_only=sender(
        WRITE + "if (threadIdx.x == 0) {\n__threadfence_system();\nlink->signal();" + HERE + "}"
    ),
    others_return=sender(WRITE + "if (threadIdx.x != 0) return;\nlink->signal();" + HERE),
    previous_pass=sender(
        "for (int k = 0; k < 9; ++k) {\n" + SIGNAL + HERE + "__syncthreads();\n" + WRITE + "}"
    ),
    write_in_a_helper=sender("fill(data, n);\n" + SIGNAL + HERE, before=FILL % ""),
    signal_in_a_helper=sender(
        WRITE + "announce(link);" + HERE,
        before="__device__ void announce(Link* link) {" + SIGNAL + "}",
    ),
    atomic_flag=sender(WRITE + "if (threadIdx.x == 0) atomicExch(ready, 1);" + HERE),
    volatile_flag=sender(WRITE + "if (threadIdx.x == 0) *(volatile int*)ready = 1;" + HERE),
    awaited_flag=sender(WRITE + "if (threadIdx.x == 0) *turn = 1;" + HERE, after=WAITER),
    releasing_store=sender(
        WRITE + "cuda::atomic_ref<int> mark(*turn);\n"
        "if (threadIdx.x == 0) mark.store(1, cuda::memory_order_release);" + HERE
    ),
    assembly=sender(
        WRITE + 'if (threadIdx.x == 0) asm("st.release.sys.b32 [%0], 1;" ::"l"(turn));' + HERE
    ),
    only_for_large_inputs=sender(
        WRITE + SIGNAL + HERE,
        after="void start(int n) { if (n > (1 << 20)) run<<<1, 256>>>(0, n, 0, 0, 0); }",
    ),
)
def test_a_signal_that_can_overtake_writes_is_reported(code):
    assert check(code)


@cases(
    barrier=sender(WRITE + "__syncthreads();\n" + SIGNAL),
    barrier_in_a_helper=sender("fill(data, n);\n" + SIGNAL, before=FILL % "__syncthreads();"),
    barrier_of_the_grid=sender(WRITE + "syncer.sync(gridDim.x);\n" + SIGNAL),
    barrier_that_ends_the_pass=sender(
        "for (int k = 0; k < 9; ++k) {\n" + SIGNAL + WRITE + "__syncthreads();\n}"
    ),
    counted_barrier=sender(WRITE + 'asm volatile("bar.sync 1, 256;");\n' + SIGNAL),
    unseen_function=sender(WRITE + "rendezvous();\n" + SIGNAL),
    signal_first=sender(SIGNAL + WRITE),
    own_writes=sender("if (threadIdx.x == 0) { data[threadIdx.x] = 1; link->signal(); }"),
    every_thread_signals=sender(WRITE + "link[threadIdx.x].signal();"),
    each_warp_signals=sender(
        WRITE + "__syncwarp();\nif (threadIdx.x % 32 == 0) link->signal();",
        after="void start(int n) { run<<<1, 1024>>>(0, n, 0, 0, 0); }",
    ),
    last_lane_signals=sender(WRITE + "__syncwarp();\nif (threadIdx.x % 32 == 31) link->signal();"),
    one_thread_launched=sender(
        WRITE + SIGNAL, after="void start(int n) { run<<<1, 1>>>(0, n, 0, 0, 0); }"
    ),
    shared_memory=sender("__shared__ int tile[256];\ntile[threadIdx.x] = 1;\n" + SIGNAL),
    local_array=sender("int own[4];\nown[threadIdx.x % 4] = 1;\n" + SIGNAL),
    other_arm=sender("if (n > 4) {" + WRITE + "} else {" + SIGNAL + "}"),
    other_role=sender(
        "if (blockIdx.x == 0) {" + WRITE + "}\nif (blockIdx.x == 1) {" + SIGNAL + "}"
    ),
    packets=sender("link->putPackets(0, 0, n, threadIdx.x, blockDim.x, 1);\n" + SIGNAL),
    flag_in_a_lane=kernel(
        "out[threadIdx.x] = in[0];\nwhile (in[1].w == 0) {}\nif (threadIdx.x == 0) out[9].w = 1;",
        "volatile uint4* in, uint4* out",
    ),
    after_an_empty_statement=sender(WRITE + "if (threadIdx.x == 0) { ; *turn = n; }"),
    plain_result=sender(WRITE + "if (threadIdx.x == 0) *turn = n;"),
    counter=sender(WRITE + "if (threadIdx.x == 0) atomicAdd(turn, n);"),
    flag_cleared=sender(WRITE + "if (threadIdx.x == 0) *turn = 0;", after=WAITER),
)
def test_an_ordered_signal_is_not_reported(code):
    assert not check(code)


def test_the_advice_is_a_block_barrier_where_each_block_signals():
    (finding,) = check(sender(WRITE + SIGNAL + HERE))
    assert "`__syncthreads()`" in finding.advice
    assert "thread 0 signals before thread" in finding.trigger


@cases(
    joined=sender(WRITE + "if (threadIdx.x == 0 && blockIdx.x == 0) link->signal();" + HERE),
    nested=sender(WRITE + "if (blockIdx.x == 0) {\n" + SIGNAL + HERE + "}"),
)
def test_the_advice_is_a_grid_barrier_where_one_block_signals_for_all(code):
    (finding,) = check(code)
    assert "whole grid" in finding.advice


def test_names_lower_the_severity_but_hide_nothing():
    def severity(flag, helper="prepare", fence="__threadfence();"):
        raised = f"if (threadIdx.x == 0) {{ {fence} atomicExch({flag}, 1); }}"
        code = kernel(
            f"{WRITE}{helper}();\n{raised}{HERE}",
            f"float* data, int n, int* {flag}",
            before=f"__device__ void {helper}() {{}}",
        )
        return [finding.severity for finding in check(code)]

    assert severity("turn") == severity("turn", helper="sync_barrier") == ["error"]
    assert severity("ready", fence="") == ["warning"]
    assert severity("error_found") == ["note"]
