// Replaces fused/cuda/trainer.cu and layered/cuda/backend.cu in a build without CUDA.
#include "kernels/cuda/runtime.h"
#include "kernels/network/layered/factory.h"

namespace learnsim::network {

std::unique_ptr<Trainer> make_gpu_trainer(std::span<const TrainingConfig> /*variants*/,
                                          const TrainingData& /*data*/, std::uint64_t /*seed*/,
                                          std::uint32_t /*first_trial*/, int /*trial_count*/) {
  throw gpu::Error(gpu::enumerate_devices().error_message);
}

std::unique_ptr<Trainer> make_layered_gpu_trainer(std::span<const TrainingConfig> variants,
                                                  const TrainingData& data, std::uint64_t seed,
                                                  std::uint32_t first_trial, int trial_count,
                                                  GpuBlockTrainerFactory /*make_block_trainer*/) {
  return make_gpu_trainer(variants, data, seed, first_trial, trial_count);
}

}  // namespace learnsim::network
