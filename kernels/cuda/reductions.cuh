// Warp and block reductions. The order is fixed, and every thread gets a bit-identical result.
// NVRTC also compiles this file.
#pragma once

#include "kernels/cuda/thread_block.cuh"

namespace learnsim::gpu {

inline constexpr int kMaxWarpsPerBlock = 32;

// Butterfly reduction over the lanes whose indices differ only in the bits with values in
// [first_bit, end_bit).
template <class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, const Combine& combine, int first_bit,
                                         int end_bit) {
#pragma unroll
  for (int bit = 1; bit < kWarpSize; bit *= 2) {
    if (bit >= first_bit && bit < end_bit)
      value = combine(value, __shfl_xor_sync(kFullWarpMask, value, bit));
  }
  return value;
}

template <int kFirstBit = 1, int kEndBit = kWarpSize, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, const Combine& combine) {
  return warp_reduce(value, combine, kFirstBit, kEndBit);
}

template <class T>
__device__ __forceinline__ T warp_reduce_sum(T value, int first_bit, int end_bit) {
  return warp_reduce(value, [](T a, T b) { return a + b; }, first_bit, end_bit);
}

template <int kFirstBit = 1, int kEndBit = kWarpSize, class T>
__device__ __forceinline__ T warp_reduce_sum(T value) {
  return warp_reduce_sum(value, kFirstBit, kEndBit);
}

// Returns the number of bits in `ballot` that are set for lanes below the calling lane.
__device__ __forceinline__ int count_lower_lane_votes(unsigned ballot) {
  return __popc(ballot & ((1U << threadIdx.x % kWarpSize) - 1));
}

// Reduces per-warp sums to block-wide sums. `scratch` is kCount × warp_count elements of shared
// memory. The caller must synchronize the block before it reuses `scratch`.
template <int kCount, class T>
__device__ __forceinline__ void threadblock_reduce_sum(T (&sums)[kCount], int warp_count,
                                                       T* scratch) {
  if (threadIdx.x % kWarpSize == 0) {
#pragma unroll
    for (int k = 0; k < kCount; ++k) scratch[threadIdx.x / kWarpSize * kCount + k] = sums[k];
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kCount; ++k) sums[k] = 0;
  for (int warp = 0; warp < warp_count; ++warp) {
#pragma unroll
    for (int k = 0; k < kCount; ++k) sums[k] += scratch[warp * kCount + k];
  }
}

}  // namespace learnsim::gpu
