// Macros and helpers for code that is compiled by both g++ and nvcc.
#pragma once

#ifdef __CUDACC__
#define LEARNSIM_INLINE __host__ __device__ __forceinline__
#else
#define LEARNSIM_INLINE inline __attribute__((always_inline))
#endif

namespace learnsim {

template <class Integer>
LEARNSIM_INLINE constexpr Integer ceil_div(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
LEARNSIM_INLINE constexpr Integer round_up(Integer value, Integer multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace learnsim
