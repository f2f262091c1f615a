"""Rewrites that compile cleanly and compute something else. None may be offered."""

import pytest
from cuda_support import add_header, assert_stays, cuda_findings, cuda_rewritten
from support import named


def kernel(parameters, body):
    return f"__global__ void kernel({parameters}) {{\n  {body}\n}}\n"


@named(
    fnuz_is_another_format_than_its_alias=kernel("__hip_fp8_e4m3_fnuz* out", ""),
    the_other_hip_format_too=kernel("__hip_fp8_e4m3* out", ""),
    one_wide_load_would_become_four=kernel(
        "int* in, int4* out", "*out = *reinterpret_cast<int4*>(in);"
    ),
    byte_loads_would_become_an_aligned_load=kernel(
        "char* in, float* out", "float x; memcpy(&x, in, 4); *out = x;"
    ),
    half_addition_would_clip=kernel(
        "__half2* v",
        "__half2 a = v[0]; __half2 b = v[1]; v[2] = a + b; v[3].x = a.x; v[3].y = b.y;",
    ),
    bfloat_addition_would_turn_nan_into_minus_infinity=kernel(
        "__bfloat162* v", "__bfloat162 a = v[0]; v[2] = a + v[1]; v[3].x = a.x;"
    ),
    compound_addition_too=kernel("__half2* v", "__half2 a = v[0]; a += v[1]; v[3].x = a.x;"),
    min_would_return_nan=kernel("float* v", "v[0] = fminf(v[1], v[2]);"),
    min_would_not_go_by_lane=kernel(
        "__half2* v", "__half2 a = v[0]; v[1] = __hmin2(a, v[2]); v[3].x = a.x;"
    ),
    equality_would_compare_addresses=kernel(
        "float4* v, bool* out", "float4 a = v[0]; *out = a == v[1] && a.x > 0;"
    ),
    min_would_compare_addresses=kernel(
        "float4* v", "float4 a = v[0]; v[1] = min(a, v[2]); v[3].x = a.x;"
    ),
    adding_a_number_would_move_a_pointer=kernel(
        "float4* v", "float4 a = v[0]; v[1] = a + 1; v[3].x = a.x;"
    ),
    scalar_constructors_would_lose_their_clamp=kernel(
        "float2* in, __fp8_e4m3* out", "out[0] = __fp8_e4m3(in->x); out[1] = __fp8_e4m3(in->y);"
    ),
    bytes_to_floats_would_read_past_the_value=kernel(
        "char4 bytes, float4* out", "*out = make_float4(bytes.x, bytes.y, bytes.z, bytes.w);"
    ),
    braces_would_not_zero_the_other_lanes=kernel("float* out", "float4 a = {1}; *out = a.x + a.w;"),
    the_host_would_exit="""
        template <class T>
        __host__ __device__ T read(unsigned bits) { return *reinterpret_cast<float*>(&bits); }
        """,
    the_host_behind_a_macro="""
        #ifdef ONLY_DEVICE
        #define API __device__
        #else
        #define API __host__ __device__
        #endif
        API float read(unsigned bits) { return *reinterpret_cast<float*>(&bits); }
        """,
    a_lambda_in_host_code="""
        void run(unsigned bits) { auto f = [=] { return *reinterpret_cast<const float*>(&bits); }; }
        """,
)
def test_is_not_reported(case):
    assert assert_stays(case) == ""


def test_an_integer_argument_is_still_converted():
    after, _ = cuda_rewritten(kernel("int n, unsigned* out", "*out = __float_as_uint(n);"))
    assert "mscclpp::bit_cast<uint32_t, float>(n)" in after


TO_FP8 = kernel("float2 x, uint16_t* out", "*out = __nv_cvt_float2_to_fp8x2(x, {}, __NV_E4M3);")


def test_a_conversion_that_does_not_saturate_is_refused():
    assert "always saturates" in assert_stays(TO_FP8.replace("{},", "__NV_NOSAT,"))


def test_a_header_that_rounds_twice_is_not_used():
    add_header(("__fp8x2_e4m3(from.storage)", "__fp8x2_e4m3(__float22half2_rn(from.storage))"))
    assert "rounds twice" in assert_stays(TO_FP8.replace("{},", "__NV_SATFINITE,"))


def test_an_include_must_not_change_the_meaning_of_min():
    code = kernel("float* v, int* out", "*out = __float_as_int(min(v[0], v[1]));")
    assert "mscclpp::min" in assert_stays(f"namespace mscclpp {{\n{code}}}\n")


def test_a_copy_stays_where_the_headers_overloads_would_take_over():
    code = "template <class T>\n__device__ T clip(T value) { return value; }\n"
    assert "something else" in assert_stays(code + kernel("__half* v", "*v = clip(*v);"))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("union { int4 all; float each[4]; } u; u.all = *in; *out = u.each[1];", "holds an array"),
        ("union { int i; float f; } u; u.i = in->x; u.f += u.i; *out = u.f;", "used other than"),
        ("union { int i; float f; } u; if (*out) u.i = 1; *out = u.f;", "one write"),
        ("union { int i; /* bits */ float f; } u; u.i = 1; *out = u.f;", ""),
        ("int i = 1; *out = *reinterpret_cast<float*>(/* why */ &i);", "lose a comment"),
    ],
)
def test_a_pun_that_is_not_plain_stays(body, reason):
    assert reason in assert_stays(kernel("int4* in, float* out", body))


def test_a_missing_helper_is_to_be_added_to_the_header():
    add_header(("bit_cast", "other_name"))
    code = kernel("float x, int* out", "*out = __float_as_int(x);")
    assert "add it to that header" in assert_stays(code)
    (found,) = cuda_findings(code, "cuda-type-pun")
    assert "Add `bit_cast`" in found.advice
