from review_support import assert_marked_lines_are_reported, cases
from support import write

FIELDS = "{ float* data; int size; int stride; };"
SPAN = f"struct Span {FIELDS}\n"
VIEW = f"struct View {FIELDS}"
QUEUE = "struct Queue { int* slots; __device__ void push(int v); __device__ int pop(); };\n"
PUSH = "__device__ void push(int v) { inner.push(v); }"
POP = "__device__ int pop() { return inner.pop(); }"
HERE = "  // here\n"


def check(code, **settings):
    return assert_marked_lines_are_reported(code, "cuda-duplicate-struct", **settings)


@cases(
    mirror=SPAN + VIEW + HERE,
    other_spacing=SPAN + "struct View {" + HERE + "float *data;  // first\nint size, stride;\n};",
    typedef=SPAN + "typedef struct { float* data; int size; int stride; } View;" + HERE,
    converting_constructor=SPAN + "struct View {" + HERE + "float* data; int size; int stride;\n"
    "View(const Span& s) : data(s.data), size(s.size), stride(s.stride) {} };",
    short_but_cast="struct A { int x; int y; };\nstruct B { int x; int y; };"
    + HERE
    + "__device__ int f(A* a) { return reinterpret_cast<B*>(a)->x; }",
    forwarder=QUEUE + "struct Handle {" + HERE + f"Queue inner; {PUSH} {POP} }};",
)
def test_a_struct_that_adds_nothing_is_reported(code):
    assert check(code)


@cases(
    other_type=SPAN + "struct View { double* data; int size; int stride; };",
    other_names=SPAN + "struct Image { float* pixels; int width; int height; };",
    other_order=SPAN + "struct View { float* data; int stride; int size; };",
    other_alignment=SPAN + f"struct alignas(32) View {FIELDS}",
    other_default=SPAN + "struct View { float* data; int size; int stride = 1; };",
    own_method=SPAN + "struct View { float* data; int size; int stride; int end() { return 1; } };",
    alias=SPAN + "using View = Span;",
    alternatives=f"#ifdef A\n{SPAN}#else\n{VIEW}\n#endif",
    versions=f"struct Args_v1 {FIELDS}\nstruct Args_v2 {FIELDS}",
    coordinates="struct Point { float x, y, z; };\nstruct Normal { float x, y, z; };",
    overloads=SPAN + VIEW + "__device__ void put(Span s) {}\n__device__ void put(const View& v) {}",
    type_test=SPAN + VIEW + "template <class T> constexpr bool weak = std::is_same_v<T, View>;",
    forwarder_that_adds=QUEUE
    + f"struct Handle {{ Queue inner; {POP} void push(int v) {{ inner.push(v + 1); }} }};",
    forwarder_that_narrows=QUEUE + f"struct Reader {{ Queue inner; {POP} }};",
)
def test_a_struct_with_a_purpose_is_not_reported(code):
    assert not check(code)


def test_the_original_may_be_in_an_included_file():
    write(SPAN, "span.h")
    (finding,) = check('#include "span.h"\n' + VIEW + HERE)
    assert "`Span` (span.h:1)" in finding.message


def test_overloads_in_another_file_tell_two_structs_apart():
    write('#include "tags.cuh"\nvoid put(int to, Span);\nvoid put(int to, View);', "put.cu")
    assert not check(SPAN + VIEW, name="tags.cuh")


def test_host_code_is_left_alone():
    assert not check(SPAN + VIEW, name="spans.cpp")
