// Aliases and helpers for the current target's SIMD vectors. Highway includes this file, like every
// -inl.h file, once for each instruction set.
#if defined(LEARNSIM_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_SIMD_VECTOR_INL_H
#undef LEARNSIM_SIMD_VECTOR_INL_H
#else
#define LEARNSIM_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "kernels/common/macros.h"
#include "kernels/simd/isa.h"

// Forces a lambda to be inlined, so that its captures stay in registers.
#define LEARNSIM_INLINE_LAMBDA __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int kLanes = hn::MaxLanes(Tag<T>());

// The GCC vector type that a Vec wraps. Its operators are independent of the target, so a learning
// rule, which is an ordinary template, can use it like a scalar.
template <class T>
using Native = decltype(Vec<T>::raw);

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}
template <class T>
HWY_INLINE Vec<T> load(const T* source) {
  return hn::Load(Tag<T>(), source);
}
template <class T>
HWY_INLINE void store(Vec<T> value, T* destination) {
  hn::Store(value, Tag<T>(), destination);
}
template <class V>
HWY_INLINE auto sum_lanes(V value) {
  return hn::GetLane(hn::SumOfLanes(hn::DFromV<V>(), value));
}

// Returns the per-lane sum of squares of `count` vectors. Short partial sums keep the rounding
// error small for up to a million terms.
template <class T>
Vec<T> sum_squares(const T* values, std::ptrdiff_t count) {
  constexpr std::ptrdiff_t kAccumulatorCount = 4;
  constexpr std::ptrdiff_t kVectorsPerPartialSum = 1024;
  Vec<T> total = splat<T>(0);
  for (std::ptrdiff_t index = 0; index < count;) {
    const std::ptrdiff_t end = std::min(count, index + kVectorsPerPartialSum);
    Vec<T> sums[kAccumulatorCount] = {splat<T>(0), splat<T>(0), splat<T>(0), splat<T>(0)};
    const auto add = [&](std::ptrdiff_t vector_index, Vec<T>& sum) HWY_ATTR {
      const auto value = load(values + vector_index * kLanes<T>);
      sum = hn::MulAdd(value, value, sum);
    };
    for (; index + kAccumulatorCount <= end; index += kAccumulatorCount) {
      for (int accumulator = 0; accumulator < kAccumulatorCount; ++accumulator)
        add(index + accumulator, sums[accumulator]);
    }
    for (; index < end; ++index) add(index, sums[0]);
    total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  return total;
}

template <class T>
void scale_vectors(T* values, std::ptrdiff_t count, Vec<T> factor) {
  for (; count > 0; --count, values += kLanes<T>) store(load(values) * factor, values);
}

// Calls body(0) to body(kCount − 1), with each index as a compile-time constant.
template <int kCount, class Body>
HWY_INLINE void for_each_unrolled(const Body& body) {
  if constexpr (kCount > 0) {
    for_each_unrolled<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

// Splits [0, count) into the fewest tiles of at most kMaxTileSize items, with sizes as equal as
// possible. Calls body(first, size) for each tile, with the size as a compile-time constant.
template <int kMaxTileSize, class Body>
HWY_INLINE void for_each_tile(int first, int count, int tile_count, const Body& body) {
  const int full_tile_count = count - tile_count * (kMaxTileSize - 1);
  for (int tile = 0; tile < full_tile_count;
       ++tile, first += kMaxTileSize, count -= kMaxTileSize, --tile_count) {
    body(first, std::integral_constant<int, kMaxTileSize>());
  }
  if constexpr (kMaxTileSize > 1) {
    if (count > 0) for_each_tile<kMaxTileSize - 1>(first, count, tile_count, body);
  }
}
template <int kMaxTileSize, class Body>
HWY_INLINE void for_each_tile(int count, const Body& body) {
  for_each_tile<kMaxTileSize>(0, count, ceil_div(count, kMaxTileSize), body);
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
