// Philox4x32-10 on the GPU. NVRTC also compiles this file, and has no cuRAND headers.
#pragma once

#include <cuda_runtime.h>

namespace learnsim::gpu {

// stream.h defines the four words of `counter`.
__device__ __forceinline__ uint4 compute_philox(uint4 counter, unsigned long long seed) {
  constexpr unsigned kMultiplier0 = 0xD2511F53;
  constexpr unsigned kMultiplier1 = 0xCD9E8D57;
#pragma unroll
  for (unsigned round = 0; round < 10; ++round) {
    const unsigned key0 = static_cast<unsigned>(seed) + round * 0x9E3779B9;
    const unsigned key1 = static_cast<unsigned>(seed >> 32) + round * 0xBB67AE85;
    counter = {__umulhi(counter.z, kMultiplier1) ^ counter.y ^ key0, counter.z * kMultiplier1,
               __umulhi(counter.x, kMultiplier0) ^ counter.w ^ key1, counter.x * kMultiplier0};
  }
  return counter;
}

}  // namespace learnsim::gpu
