// Loads and launches a kernel that was compiled at run time, through the CUDA runtime.
#include "kernels/cuda/module.h"

#include "kernels/cuda/launch.cuh"

namespace learnsim::gpu {

Module::Module(const std::string& /*source*/, const char* kernel_name,
               const std::function<std::string()>& get_cubin) {
  const std::string cubin = get_cubin();  // the driver copies it
  cudaLibrary_t library = nullptr;
  LEARNSIM_CUDA_CHECK(
      cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  cudaKernel_t kernel = nullptr;
  LEARNSIM_CUDA_CHECK(cudaLibraryGetKernel(&kernel, library, kernel_name));
  kernel_ = kernel;
}

void Module::launch(unsigned block_count, unsigned grid_height, unsigned threads_per_block,
                    std::size_t shared_bytes, const void* argument) const {
  void* parameter = const_cast<void*>(argument);
  LEARNSIM_CUDA_CHECK(cudaLaunchKernel(static_cast<const void*>(kernel_),
                                       dim3(block_count, grid_height), dim3(threads_per_block),
                                       &parameter, shared_bytes, cudaStreamPerThread));
}

int Module::get_max_resident_blocks(int threads_per_block, std::size_t shared_bytes) const {
  int block_count = 0;
  LEARNSIM_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &block_count, static_cast<const void*>(kernel_), threads_per_block, shared_bytes));
  return block_count;
}

}  // namespace learnsim::gpu
