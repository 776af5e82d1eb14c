// Error checking and kernel launches.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <mutex>
#include <source_location>

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/thread_block.cuh"

// Throws gpu::Error, with the text, file and line of `call`, unless `call` returns cudaSuccess.
#define LEARNSIM_CUDA_CHECK(call) \
  ::learnsim::gpu::check_cuda_status((call), #call, __FILE__, __LINE__)

namespace learnsim::gpu {

inline void check_cuda_status(cudaError_t status, const char* call, const char* file, int line) {
  if (status != cudaSuccess) throw_call_error("CUDA", cudaGetErrorString(status), call, file, line);
}

struct LaunchConfig {
  unsigned block_count;
  unsigned threads_per_block;
  std::size_t shared_bytes = 0;
  unsigned grid_height = 1;  // gridDim.y; block_count is gridDim.x
  // Where the caller created this configuration. A launch error reports it.
  std::source_location location = std::source_location::current();
};

// The stream on which the calling thread launches kernels and calls cuBLAS. It differs from the
// thread's default stream only while a Graph is being captured.
inline thread_local cudaStream_t launch_stream = cudaStreamPerThread;

// Synchronizing a whole GPU invalidates every thread's stream capture, so both hold this lock.
inline std::mutex capture_mutex;

// The dynamic shared memory limit is an attribute of the kernel, so the lock prevents another host
// thread from lowering it before the launch.
inline std::mutex shared_memory_mutex;

template <class... Parameters>
[[nodiscard]] std::unique_lock<std::mutex> opt_in_shared_memory(void (*kernel)(Parameters...),
                                                                std::size_t bytes) {
  constexpr std::size_t kMaxBytesWithoutOptIn = std::size_t{48} << 10;
  if (bytes <= kMaxBytesWithoutOptIn) return {};
  std::unique_lock lock(shared_memory_mutex);
  LEARNSIM_CUDA_CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           static_cast<int>(bytes)));
  return lock;
}

// Returns the number of blocks of this size that can be resident on one multiprocessor.
template <class... Parameters>
int get_max_resident_blocks(void (*kernel)(Parameters...), int threads_per_block,
                            std::size_t shared_bytes) {
  const auto opt_in_lock = opt_in_shared_memory(kernel, shared_bytes);
  int block_count = 0;
  LEARNSIM_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &block_count, kernel, threads_per_block, shared_bytes));
  return block_count;
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), LaunchConfig launch_config,
            const Arguments&... arguments) {
  const auto opt_in_lock = opt_in_shared_memory(kernel, launch_config.shared_bytes);
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(launch_config.block_count, launch_config.grid_height);
  config.blockDim = dim3(launch_config.threads_per_block);
  config.dynamicSmemBytes = launch_config.shared_bytes;
  config.stream = launch_stream;
  check_cuda_status(cudaLaunchKernelEx(&config, kernel, arguments...), "cudaLaunchKernelEx",
                    launch_config.location.file_name(),
                    static_cast<int>(launch_config.location.line()));
}

}  // namespace learnsim::gpu
