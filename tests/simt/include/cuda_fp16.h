// A CPU replacement for CUDA's half-precision header.
#pragma once

#include <vector_types.h>

#include "tests/simt/tensor_cores.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's
using __half = _Float16;

struct alignas(4) __half2 {
  __half x, y;
};

inline __half __float2half_rn(float value) { return static_cast<__half>(value); }
inline __half2 __floats2half2_rn(float x, float y) {
  return {__float2half_rn(x), __float2half_rn(y)};
}
inline float2 __half22float2(__half2 pair) {
  return {learnsim::simt::widen(pair.x), learnsim::simt::widen(pair.y)};
}
inline __half2 __hsub2(__half2 a, __half2 b) {
  const float2 minuend = __half22float2(a);
  const float2 subtrahend = __half22float2(b);
  return __floats2half2_rn(minuend.x - subtrahend.x, minuend.y - subtrahend.y);
}
inline __half2 __hmul2(__half2 a, __half2 b) {
  const float2 left = __half22float2(a);
  const float2 right = __half22float2(b);
  return __floats2half2_rn(left.x * right.x, left.y * right.y);
}
// NOLINTEND(bugprone-reserved-identifier)
