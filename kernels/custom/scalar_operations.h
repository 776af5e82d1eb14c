// The elementwise functions of generated code, with NumPy's results, for both devices. A template
// here also accepts GCC's vector types.
#pragma once

#include "kernels/custom/launch.h"

#ifdef LEARNSIM_GENERATED_FOR_GPU
#define LEARNSIM_FUNCTION __device__ __forceinline__
#define LEARNSIM_LIBM(name) ::name
#else
#define LEARNSIM_FUNCTION inline __attribute__((always_inline))
#define LEARNSIM_LIBM(name) __builtin_##name
#endif

// Lists the NumPy name and the C name of each function whose SIMD form is from glibc's libmvec.
// clang-format off
#define LEARNSIM_FOR_EACH_UNARY_FUNCTION(X)                                             \
  X(exp, exp) X(expm1, expm1) X(log, log) X(log1p, log1p) X(sin, sin) X(cos, cos)       \
  X(tan, tan) X(arcsin, asin) X(arccos, acos) X(arctan, atan) X(sinh, sinh)             \
  X(cosh, cosh) X(arcsinh, asinh) X(arctanh, atanh) X(erf, erf) X(erfc, erfc)
#define LEARNSIM_FOR_EACH_BINARY_FUNCTION(X) X(power, pow) X(arctan2, atan2)
#define LEARNSIM_FOR_EACH_COMPARISON(X) X(less, <) X(less_equal, <=) X(equal, ==) X(not_equal, !=)
// clang-format on

namespace learnsim::custom {

using Int = long long;
// A Boolean is 0 or −1, in an integer as wide as a real.
#if LEARNSIM_REAL_BYTES == 8
using Real = double;
using Mask = long long;
#define LEARNSIM_REAL_FUNCTION(name) LEARNSIM_LIBM(name)
#else
using Real = float;
using Mask = int;
#define LEARNSIM_REAL_FUNCTION(name) LEARNSIM_LIBM(name##f)
#endif

#define LEARNSIM_DEFINE_UNARY(name, c_name) \
  LEARNSIM_FUNCTION Real compute_##name(Real a) { return LEARNSIM_REAL_FUNCTION(c_name)(a); }
#define LEARNSIM_DEFINE_BINARY(name, c_name)              \
  LEARNSIM_FUNCTION Real compute_##name(Real a, Real b) { \
    return LEARNSIM_REAL_FUNCTION(c_name)(a, b);          \
  }
LEARNSIM_FOR_EACH_UNARY_FUNCTION(LEARNSIM_DEFINE_UNARY)
LEARNSIM_FOR_EACH_BINARY_FUNCTION(LEARNSIM_DEFINE_BINARY)
LEARNSIM_DEFINE_UNARY(tanh, tanh)
LEARNSIM_DEFINE_UNARY(sqrt, sqrt)
LEARNSIM_DEFINE_UNARY(floor, floor)
LEARNSIM_DEFINE_UNARY(ceil, ceil)
LEARNSIM_DEFINE_UNARY(rint, rint)
LEARNSIM_DEFINE_UNARY(absolute, fabs)

LEARNSIM_FUNCTION double make_double(unsigned long long bits) {
#ifdef LEARNSIM_GENERATED_FOR_GPU
  return __longlong_as_double(static_cast<long long>(bits));
#else
  return __builtin_bit_cast(double, bits);
#endif
}

#define LEARNSIM_DEFINE_COMPARISON(name, op)                                        \
  LEARNSIM_FUNCTION Mask compute_##name(Real a, Real b) { return a op b ? -1 : 0; } \
  LEARNSIM_FUNCTION Mask compute_##name(Int a, Int b) { return a op b ? -1 : 0; }
LEARNSIM_FOR_EACH_COMPARISON(LEARNSIM_DEFINE_COMPARISON)

template <class T>
LEARNSIM_FUNCTION T compute_where(Mask condition, T a, T b) {
  return condition != 0 ? a : b;
}

// Integers wrap around. Signed overflow is undefined on a GPU, so their arithmetic is unsigned.
#define LEARNSIM_DEFINE_ARITHMETIC(name, op)                            \
  template <class T>                                                    \
  LEARNSIM_FUNCTION T compute_##name(T a, T b) {                        \
    return a op b;                                                      \
  }                                                                     \
  LEARNSIM_FUNCTION Int compute_##name(Int a, Int b) {                  \
    return static_cast<Int>(static_cast<unsigned long long>(a)          \
                                op static_cast<unsigned long long>(b)); \
  }
LEARNSIM_DEFINE_ARITHMETIC(add, +)
LEARNSIM_DEFINE_ARITHMETIC(subtract, -)
LEARNSIM_DEFINE_ARITHMETIC(multiply, *)

// For integers, or vectors of them.
template <class T>
LEARNSIM_FUNCTION T compute_negative(T a) {
  return compute_subtract(T{}, a);
}

// A product that the compiler cannot fuse with an addition.
template <class T>
LEARNSIM_FUNCTION T compute_rounded_product(T a, T b) {
#if defined(__CUDA_ARCH__) && LEARNSIM_REAL_BYTES == 8
  return __dmul_rn(a, b);
#elif defined(__CUDA_ARCH__)
  return __fmul_rn(a, b);
#else
  T product = a * b;
  __asm__("" : "+v"(product));
  return product;
#endif
}

// As on x86, a value that is out of range or NaN gives the most negative integer.
LEARNSIM_FUNCTION Int convert_to_integer(Real a) {
  return compute_absolute(a) < Real(0x1p63) ? static_cast<Int>(a) : static_cast<Int>(1ULL << 63);
}

// These two return NaN if either argument is NaN.
template <class T>
LEARNSIM_FUNCTION T compute_maximum(T a, T b) {
  return a != a ? a : (a > b ? a : b);
}
template <class T>
LEARNSIM_FUNCTION T compute_minimum(T a, T b) {
  return a != a ? a : (a < b ? a : b);
}

// Defines a function object, such as `reducer_add`, that a reduction takes as an argument.
#define LEARNSIM_DEFINE_REDUCER(name)                \
  struct reducer_##name {                            \
    template <class T>                               \
    LEARNSIM_FUNCTION T operator()(T a, T b) const { \
      return compute_##name(a, b);                   \
    }                                                \
  };
LEARNSIM_DEFINE_REDUCER(add)
LEARNSIM_DEFINE_REDUCER(multiply)
LEARNSIM_DEFINE_REDUCER(maximum)
LEARNSIM_DEFINE_REDUCER(minimum)

// The result has the sign of the divisor.
LEARNSIM_FUNCTION Real compute_remainder(Real a, Real b) {
  const Real remainder = LEARNSIM_REAL_FUNCTION(fmod)(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}
LEARNSIM_FUNCTION Real compute_floor_divide(Real a, Real b) {
  if (b == 0) return a / b;
  const Real remainder = LEARNSIM_REAL_FUNCTION(fmod)(a, b);
  const Real quotient = compute_rint((a - remainder) / b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? quotient - 1 : quotient;
}

// An integer division by 0 gives 0, and one by −1 does not trap.
LEARNSIM_FUNCTION Int compute_remainder(Int a, Int b) {
  if (b == 0 || b == -1) return 0;
  const Int remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}
LEARNSIM_FUNCTION Int compute_floor_divide(Int a, Int b) {
  if (b == 0 || b == -1) return compute_multiply(a, b);
  return a % b != 0 && (a < 0) != (b < 0) ? a / b - 1 : a / b;
}

LEARNSIM_FUNCTION Int compute_absolute(Int a) { return a < 0 ? compute_negative(a) : a; }

template <class T>
LEARNSIM_FUNCTION T compute_left_shift(T a, T count) {
  return (count & ~63) == 0 ? a << (count & 63) : T{};
}
template <class T>
LEARNSIM_FUNCTION T compute_right_shift(T a, T count) {
  return (count & ~63) == 0 ? a >> (count & 63) : a >> 63;
}

// A bounds check against `count`. `site` identifies its source line. A failed check is a fault.
struct IndexCheck {
  Int step;
  Int site;
  Int count;
};

// A check with a count of 1 tests a condition, such as that probabilities sum to 1.
LEARNSIM_FUNCTION unsigned long long encode_fault(Int index, IndexCheck check) {
  constexpr Int kMinHugeIndex = 1LL << 62;
  const bool may_be_divergence =
      check.count == 1 || index >= kMinHugeIndex || index <= -kMinHugeIndex;
  return ((kMaxFaultStep - check.step) << kFaultSiteBits) + 2 * check.site + may_be_divergence;
}

// A metric is NaN exactly if its trial has diverged.
LEARNSIM_FUNCTION double to_record(Real value) {
  return value == value ? value : make_double(kDivergedBits);
}

}  // namespace learnsim::custom
