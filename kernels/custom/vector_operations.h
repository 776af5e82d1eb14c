// The SIMD forms of scalar_operations.h, and vector loads and stores, in GCC's vector extensions.
#pragma once

#include "kernels/custom/scalar_operations.h"

#define LEARNSIM_STRING(text) #text
#define LEARNSIM_EXPANDED_STRING(text) LEARNSIM_STRING(text)
#define LEARNSIM_FOR_EACH_LANE(lane, count) \
  _Pragma("GCC unroll 16") for (int lane = 0; lane < (count); ++lane)

// The x86-64 vector function ABI names libmvec's functions by instruction set and lane count.
#if LEARNSIM_LANE_COUNT * LEARNSIM_REAL_BYTES == 64
#define LEARNSIM_VECTOR_PREFIX "_ZGVeN" LEARNSIM_EXPANDED_STRING(LEARNSIM_LANE_COUNT)
#elif LEARNSIM_LANE_COUNT * LEARNSIM_REAL_BYTES == 32
#define LEARNSIM_VECTOR_PREFIX "_ZGVdN" LEARNSIM_EXPANDED_STRING(LEARNSIM_LANE_COUNT)
#else
#define LEARNSIM_VECTOR_PREFIX "_ZGVbN" LEARNSIM_EXPANDED_STRING(LEARNSIM_LANE_COUNT)
#endif
#if LEARNSIM_REAL_BYTES == 8
#define LEARNSIM_VECTOR_SUFFIX ""
#define LEARNSIM_SQRT_INSTRUCTION "sqrtpd"
#else
#define LEARNSIM_VECTOR_SUFFIX "f"
#define LEARNSIM_SQRT_INSTRUCTION "sqrtps"
#endif

namespace learnsim::custom {

using Index = long long;
inline constexpr int kLaneCount = LEARNSIM_LANE_COUNT;

template <class T, int kVectorLength = kLaneCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorLength * sizeof(T))));
  // An access through this type compiles faster than memcpy().
  typedef T Unaligned __attribute__((vector_size(kVectorLength * sizeof(T)), aligned(sizeof(T))));
};
template <class T>
using Vector = typename VectorOf<T>::Type;
using RealVector = Vector<Real>;
using IntVector = Vector<Int>;
using MaskVector = Vector<Mask>;

// Subtracting zero keeps the sign of a zero.
template <class T>
LEARNSIM_FUNCTION Vector<T> splat(T value) {
  return value - Vector<T>{};
}

LEARNSIM_FUNCTION IntVector get_lane_indices() {
  IntVector indices = {};
  LEARNSIM_FOR_EACH_LANE(lane, kLaneCount) indices[lane] = lane;
  return indices;
}

// Applies `function` to each register of the operands, as a vector of T. In single precision an
// IntVector takes two registers, and GCC would compare it lane by lane.
template <class T, class Function>
LEARNSIM_FUNCTION IntVector combine_parts(IntVector a, IntVector b, Function function) {
  constexpr int kPartCount = sizeof(Int) / sizeof(Real);
  using Part = typename VectorOf<T, sizeof(RealVector) / sizeof(T)>::Type;
  Part parts[2][kPartCount];
  __builtin_memcpy(parts[0], &a, sizeof(a));
  __builtin_memcpy(parts[1], &b, sizeof(b));
  LEARNSIM_FOR_EACH_LANE(part, kPartCount)
  parts[0][part] = (Part)function(parts[0][part], parts[1][part]);
  __builtin_memcpy(&a, parts[0], sizeof(a));
  return a;
}

#define LEARNSIM_DEFINE_VECTOR_COMPARISON(name, op)                                   \
  LEARNSIM_FUNCTION MaskVector compute_##name(RealVector a, RealVector b) {           \
    return (MaskVector)(a op b);                                                      \
  }                                                                                   \
  LEARNSIM_FUNCTION MaskVector compute_narrow_##name(MaskVector a, MaskVector b) {    \
    return (MaskVector)(a op b);                                                      \
  }                                                                                   \
  LEARNSIM_FUNCTION MaskVector compute_##name(IntVector a, IntVector b) {             \
    return __builtin_convertvector(                                                   \
        combine_parts<Int>(a, b, [](auto x, auto y) { return x op y; }), MaskVector); \
  }
LEARNSIM_FOR_EACH_COMPARISON(LEARNSIM_DEFINE_VECTOR_COMPARISON)

template <class V>
LEARNSIM_FUNCTION V compute_where(MaskVector condition, V a, V b) {
  if constexpr (sizeof(V) == sizeof(MaskVector)) {
    return condition < 0 ? a : b;
  } else {
    const IntVector mask = __builtin_convertvector(condition, IntVector);
    return (a & mask) | (b & ~mask);
  }
}

LEARNSIM_FUNCTION IntVector compute_maximum(IntVector a, IntVector b) {
  return compute_where(compute_less(a, b), b, a);
}
LEARNSIM_FUNCTION IntVector compute_minimum(IntVector a, IntVector b) {
  return compute_where(compute_less(a, b), a, b);
}

// The selection gives b if either is NaN, and is one instruction. All bits set are a NaN too.
LEARNSIM_FUNCTION RealVector compute_maximum(RealVector a, RealVector b) {
  return (RealVector)((MaskVector)(a > b ? a : b) | (MaskVector)(a != a));
}
LEARNSIM_FUNCTION RealVector compute_minimum(RealVector a, RealVector b) {
  return (RealVector)((MaskVector)(a < b ? a : b) | (MaskVector)(a != a));
}

// AVX2 lacks these for 64-bit integers. If the operands fit in 32 bits, then each half of the
// result is the extremum of the operands' halves.
#define LEARNSIM_DEFINE_NARROW_EXTREMUM(name, op)                                   \
  LEARNSIM_FUNCTION IntVector compute_narrow_##name(IntVector a, IntVector b) {     \
    return combine_parts<int>(a, b, [](auto x, auto y) { return x op y ? x : y; }); \
  }
LEARNSIM_DEFINE_NARROW_EXTREMUM(maximum, >)
LEARNSIM_DEFINE_NARROW_EXTREMUM(minimum, <)

// For an `a` that is not negative. AVX2 has no arithmetic shift of 64-bit integers.
LEARNSIM_FUNCTION IntVector compute_unsigned_right_shift(IntVector a, IntVector count) {
  using UnsignedVector = Vector<unsigned long long>;
  return (count & ~63) == 0 ? (IntVector)((UnsignedVector)a >> (UnsignedVector)(count & 63))
                            : IntVector{};
}

// Combines all lanes, by repeatedly combining the two halves.
template <class V, class Function>
LEARNSIM_FUNCTION auto reduce_lanes(V vector, Function function) {
  using T = decltype(+vector[0]);
  constexpr int kHalfCount = sizeof(V) / sizeof(T) / 2;
  if constexpr (kHalfCount == 1) {
    return function(T{vector[0]}, T{vector[1]});
  } else {
    typename VectorOf<T, kHalfCount>::Type halves[2];
    __builtin_memcpy(halves, &vector, sizeof(vector));
    return reduce_lanes(function(halves[0], halves[1]), function);
  }
}

LEARNSIM_FUNCTION bool is_any_lane_set(MaskVector mask) {
  return reduce_lanes(mask, [](auto a, auto b) { return a | b; }) != 0;
}

// Loads `kUsedLaneCount` elements that are `kStride` apart. The other lanes are 0.
template <long long kStride, int kUsedLaneCount, class T>
LEARNSIM_FUNCTION Vector<T> load_lanes(const T* source) {
  if constexpr (kStride == 1 && kUsedLaneCount == kLaneCount) {
    return *reinterpret_cast<const typename VectorOf<T>::Unaligned*>(source);
  } else {
    Vector<T> vector = {};
    LEARNSIM_FOR_EACH_LANE(lane, kUsedLaneCount) vector[lane] = source[lane * kStride];
    return vector;
  }
}

template <long long kStride, int kUsedLaneCount, class T>
LEARNSIM_FUNCTION void store_lanes(T* destination, Vector<T> vector) {
  if constexpr (kStride == 1 && kUsedLaneCount == kLaneCount) {
    *reinterpret_cast<typename VectorOf<T>::Unaligned*>(destination) = vector;
  } else {
    LEARNSIM_FOR_EACH_LANE(lane, kUsedLaneCount) destination[lane * kStride] = vector[lane];
  }
}

// In an interleaved array, each lane has its own copy of every element.
template <bool kIsInterleaved, class T>
LEARNSIM_FUNCTION Vector<T> gather_lanes(const T* source, IntVector positions) {
  Vector<T> vector = {};
  LEARNSIM_FOR_EACH_LANE(lane, kLaneCount) {
    vector[lane] = source[kIsInterleaved ? positions[lane] * kLaneCount + lane : positions[lane]];
  }
  return vector;
}

template <class T>
LEARNSIM_FUNCTION void scatter_lanes(T* destination, IntVector positions, Vector<T> vector) {
  LEARNSIM_FOR_EACH_LANE(lane, kLaneCount)
  destination[positions[lane] * kLaneCount + lane] = vector[lane];
}

#define LEARNSIM_DECLARE_VECTOR_UNARY(name, c_name)                     \
  __attribute__((const)) RealVector compute_##name(RealVector) __asm__( \
      LEARNSIM_VECTOR_PREFIX "v_" #c_name LEARNSIM_VECTOR_SUFFIX);
#define LEARNSIM_DECLARE_VECTOR_BINARY(name, c_name)                                \
  __attribute__((const)) RealVector compute_##name(RealVector, RealVector) __asm__( \
      LEARNSIM_VECTOR_PREFIX "vv_" #c_name LEARNSIM_VECTOR_SUFFIX);
LEARNSIM_FOR_EACH_UNARY_FUNCTION(LEARNSIM_DECLARE_VECTOR_UNARY)
LEARNSIM_FOR_EACH_BINARY_FUNCTION(LEARNSIM_DECLARE_VECTOR_BINARY)

// GCC and Clang have no built-in function in common for this instruction.
LEARNSIM_FUNCTION RealVector compute_sqrt(RealVector a) {
#ifdef __AVX__
  __asm__("v" LEARNSIM_SQRT_INSTRUCTION " %0, %0" : "+v"(a));
#else
  __asm__(LEARNSIM_SQRT_INSTRUCTION " %0, %0" : "+x"(a));
#endif
  return a;
}

LEARNSIM_FUNCTION RealVector compute_absolute(RealVector a) {
  return (RealVector)((MaskVector)a & ~(MaskVector)splat(Real(-0.0)));
}
LEARNSIM_FUNCTION IntVector compute_absolute(IntVector a) { return a < 0 ? -a : a; }

// Within 4 ulp, and up to 3 times as fast as libmvec's, which reads a table for each lane. With
// |a| = k ln(2)/2 + u, the addition formula needs only exp(2k ln(2)/2) = 2^k, and tanh(u) = p/q
// from Lambert's continued fraction.
LEARNSIM_FUNCTION RealVector compute_tanh(RealVector a) {
  constexpr int kFractionBits = LEARNSIM_REAL_BYTES == 8 ? 52 : 23;
  constexpr Real kRoundingShift = 3LL << (kFractionBits - 1);  // leaves k in the lowest bits
  constexpr Real kHalfLn2 = 0.34657359027997265471;
  const RealVector limit = splat(Real(20));
  const RealVector magnitude = compute_absolute(a);
  const RealVector x = limit < magnitude ? limit : magnitude;
  const RealVector shifted_k = x * (1 / kHalfLn2) + kRoundingShift;
  const RealVector u = x - (shifted_k - kRoundingShift) * kHalfLn2;
  const auto power =
      (RealVector)(((MaskVector)shifted_k << kFractionBits) + (MaskVector)splat(Real(1)));
  const RealVector z = u * u;
  const RealVector p = u + u * z * (Real(4.0 / 33) + z * Real(1.0 / 495));
  const RealVector q = 1 + z * (Real(5.0 / 11) + z * (Real(2.0 / 99) + z * Real(1.0 / 10395)));
  // The denominator shares the numerator's rounding error, and is never smaller.
  const RealVector numerator = (power - 1) * q + (power + 1) * p;
  const RealVector result = numerator / (numerator + 2 * (q - p));
  return (RealVector)((MaskVector)result | ((MaskVector)a ^ (MaskVector)magnitude));
}

#define LEARNSIM_DEFINE_UNARY_BY_LANE(name)                                           \
  LEARNSIM_FUNCTION RealVector compute_##name(RealVector a) {                         \
    LEARNSIM_FOR_EACH_LANE(lane, kLaneCount) a[lane] = compute_##name(Real{a[lane]}); \
    return a;                                                                         \
  }
#define LEARNSIM_DEFINE_BINARY_BY_LANE(name, T)                                                \
  LEARNSIM_FUNCTION Vector<T> compute_##name(Vector<T> a, Vector<T> b) {                       \
    LEARNSIM_FOR_EACH_LANE(lane, kLaneCount) a[lane] = compute_##name(T{a[lane]}, T{b[lane]}); \
    return a;                                                                                  \
  }
LEARNSIM_DEFINE_UNARY_BY_LANE(floor)
LEARNSIM_DEFINE_UNARY_BY_LANE(ceil)
LEARNSIM_DEFINE_UNARY_BY_LANE(rint)
LEARNSIM_DEFINE_BINARY_BY_LANE(remainder, Real)
LEARNSIM_DEFINE_BINARY_BY_LANE(remainder, Int)
LEARNSIM_DEFINE_BINARY_BY_LANE(floor_divide, Real)
LEARNSIM_DEFINE_BINARY_BY_LANE(floor_divide, Int)

}  // namespace learnsim::custom
