// A stand-in for MSCCL++'s header of this name: the names that isomod writes, and the traps that it
// must avoid. Like the real one, it needs <cstdint> before it.
#pragma once

#if defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>
using __bfloat16 = __hip_bfloat16;
using __bfloat162 = __hip_bfloat162;
#if defined(FP8_IS_FNUZ)
using __fp8_e4m3 = __hip_fp8_e4m3_fnuz;
using __fp8x2_e4m3 = __hip_fp8x2_e4m3_fnuz;
#else
using __fp8_e4m3 = __hip_fp8_e4m3;
using __fp8x2_e4m3 = __hip_fp8x2_e4m3;
#endif
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
using __bfloat16 = __nv_bfloat16;
using __bfloat162 = __nv_bfloat162;
using __fp8_e4m3 = __nv_fp8_e4m3;
using __fp8x2_e4m3 = __nv_fp8x2_e4m3;
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define ON_DEVICE __forceinline__ __device__

namespace mscclpp {

template <class Lane, int Count, class Whole>
union Lanes {
  Lane data[Count];
  Whole storage;
  ON_DEVICE Lanes() {}
  ON_DEVICE Lanes(const Whole& whole) : storage(whole) {}
  ON_DEVICE Lanes(const Lanes& other) : storage(other.storage) {}
  ON_DEVICE void operator=(const Lanes& other) { storage = other.storage; }
  ON_DEVICE operator Whole() const { return storage; }
  // So `==` compiles, and compares addresses.
  ON_DEVICE operator const Lane*() const { return data; }
};

using f32x2 = Lanes<float, 2, float2>;
using f32x4 = Lanes<float, 4, float4>;
using i32x4 = Lanes<int32_t, 4, int4>;
using f16x2 = Lanes<__half, 2, __half2>;
using bf16x2 = Lanes<__bfloat16, 2, __bfloat162>;
using f8_e4m3x2 = Lanes<__fp8_e4m3, 2, __fp8x2_e4m3>;

template <class To, class From>
ON_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class To, class From>
ON_DEVICE To to(const From& from);

template <>
ON_DEVICE f32x2 to<f32x2, f16x2>(const f16x2& from) { return __half22float2(from.storage); }
template <>
ON_DEVICE f16x2 to<f16x2, f32x2>(const f32x2& from) { return __float22half2_rn(from.storage); }
template <>
ON_DEVICE f32x2 to<f32x2, bf16x2>(const bf16x2& from) { return __bfloat1622float2(from.storage); }
template <>
ON_DEVICE bf16x2 to<bf16x2, f32x2>(const f32x2& from) { return __float22bfloat162_rn(from.storage); }
template <>
ON_DEVICE f8_e4m3x2 to<f8_e4m3x2, f32x2>(const f32x2& from) { return __fp8x2_e4m3(from.storage); }

// NaN if the second is, and not lane by lane.
template <class T>
ON_DEVICE T min(const T& a, const T& b) { return a < b ? a : b; }

template <class T>
ON_DEVICE T clip(T value) { return value; }
template <>
ON_DEVICE __half clip(__half value) { return __hmin(__hmax(value, -65504.f), 65504.f); }

ON_DEVICE f16x2 operator+(const f16x2& a, const f16x2& b) {
  const __half2 sum = __hadd2(a.storage, b.storage);
  return __halves2half2(clip(__low2half(sum)), clip(__high2half(sum)));
}

}  // namespace mscclpp
#endif
