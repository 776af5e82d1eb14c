#include "kernels/common/macros.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/random/box_muller.cuh"
#include "tests/kernels/box_muller_kernels.h"

namespace learnsim {
namespace {

__global__ void transform_word_pairs(const std::uint32_t* words, unsigned word_count,
                                     double* normals) {
  const unsigned index = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (index >= word_count) return;
  gpu::box_muller(static_cast<int>(words[index]), static_cast<int>(words[index + 1]),
                  normals[index], normals[index + 1]);
}

}  // namespace

std::vector<double> run_gpu_box_muller(std::span<const std::uint32_t> words) {
  constexpr unsigned kPairsPerBlock = 128;
  const auto word_count = static_cast<unsigned>(words.size());
  const gpu::Buffer<std::uint32_t> device_words{words};
  const gpu::Buffer<double> normals(word_count);
  gpu::launch(transform_word_pairs, {ceil_div(word_count / 2, kPairsPerBlock), kPairsPerBlock},
              device_words.data(), word_count, normals.data());
  return normals.download();
}

}  // namespace learnsim
