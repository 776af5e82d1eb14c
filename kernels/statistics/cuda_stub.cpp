// A stub of reduce.cu for a build without CUDA, in which records are never in GPU memory.
#include "kernels/cuda/runtime.h"
#include "kernels/statistics/reduce.h"

namespace learnsim::statistics {

void reduce_columns(std::span<const Column> /*columns*/, std::size_t /*trial_count*/,
                    const ChunkCallback& /*add_chunk*/) {
  throw gpu::Error(gpu::enumerate_devices().error_message);
}

}  // namespace learnsim::statistics
