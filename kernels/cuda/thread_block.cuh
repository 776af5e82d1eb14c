// The constants of a warp, and access to a block's shared memory. NVRTC also compiles this file.
#pragma once

#include <cuda_runtime.h>

namespace learnsim::gpu {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarpMask = 0xffffffffU;

// Returns the block's dynamic shared memory, aligned to 16 bytes. Kernels declare no static shared
// memory, so that the emulator that runs CUDA kernels on the CPU (tests/simt) can bounds-check and
// poison all of it.
template <class T>
__device__ __forceinline__ T* get_shared_memory() {
#ifdef LEARNSIM_SIMT
  return static_cast<T*>(simt::get_shared_memory());
#else
  extern __shared__ uint4 block_shared[];
  return reinterpret_cast<T*>(block_shared);
#endif
}

}  // namespace learnsim::gpu
