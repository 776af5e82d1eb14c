// Random words and normal variates on the GPU, as stream.h defines them. NVRTC also compiles this
// file.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#include "kernels/random/box_muller.cuh"
#include "kernels/random/philox.cuh"
#include "kernels/random/stream.h"

namespace learnsim::gpu {

__device__ __forceinline__ uint4 generate_random_block(const Stream& stream, std::uint32_t step,
                                                       std::uint32_t block) {
  return compute_philox({block, stream.trial, static_cast<std::uint32_t>(stream.stream_id), step},
                        stream.seed);
}

// A small array, aligned so that shared memory loads and stores use the widest instruction that its
// size allows.
template <class T, int kCount>
struct alignas(kCount * sizeof(T) % 16 == 0  ? 16
               : kCount * sizeof(T) % 8 == 0 ? 8
                                             : sizeof(T)) PackedArray {
  T values[kCount];
};

// Returns normals 4 × block to 4 × block + 3. Those with an index of `count` or more are 0.
template <class Real>
__device__ __forceinline__ PackedArray<Real, kWordsPerBlock> generate_normal_block(
    const Stream& stream, std::uint32_t step, int block, int count) {
  const uint4 words = generate_random_block(stream, step, block);
  PackedArray<Real, kWordsPerBlock> normals;
  box_muller(static_cast<int>(words.x), static_cast<int>(words.y), normals.values[0],
             normals.values[1]);
  box_muller(static_cast<int>(words.z), static_cast<int>(words.w), normals.values[2],
             normals.values[3]);
#pragma unroll
  for (int k = 0; k < kWordsPerBlock; ++k) {
    if (kWordsPerBlock * block + k >= count) normals.values[k] = 0;
  }
  return normals;
}

}  // namespace learnsim::gpu
