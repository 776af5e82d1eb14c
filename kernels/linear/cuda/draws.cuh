// Helpers that generate the inputs, noise and weight perturbations in the linear GPU kernels.
#pragma once

#include <cstdint>

#include "kernels/linear/launch_params.h"
#include "kernels/random/normal.cuh"

namespace learnsim::linear {

template <class Real>
using NormalBlock = gpu::PackedArray<Real, kWordsPerBlock>;

// Converts a block of standard normals to inputs. `input_stddevs` is null for white inputs, which
// all have unit variance.
template <class Real>
__device__ __forceinline__ void scale_by_stddev(NormalBlock<Real>& normals,
                                                const Real* input_stddevs, int block) {
  if (input_stddevs == nullptr) return;
#pragma unroll
  for (int k = 0; k < kWordsPerBlock; ++k) {
    normals.values[k] *= input_stddevs[kWordsPerBlock * block + k];
  }
}

// For the kernels with a run-time shape, whose many inlined copies would take long to compile.
template <class Real>
__device__ __attribute__((noinline)) NormalBlock<Real> generate_normal_block_out_of_line(
    Stream stream, std::uint32_t step, int block, int count) {
  return gpu::generate_normal_block<Real>(stream, step, block, count);
}

// Returns one normal, at the cost of generating its whole Philox block.
template <class Real>
__device__ __forceinline__ Real generate_normal(const Stream& stream, std::uint32_t step,
                                                int index) {
  const auto normal_values =
      gpu::generate_normal_block<Real>(stream, step, index / kWordsPerBlock, kMaxDimension);
  Real normal = 0;
#pragma unroll
  for (int k = 0; k < kWordsPerBlock; ++k) {
    if (k == index % kWordsPerBlock) normal = normal_values.values[k];
  }
  return normal;
}

// Returns one Philox block of a row of Z, the matrix of weight perturbations. Entries outside the
// matrix are 0.
template <class Real>
__device__ __forceinline__ NormalBlock<Real> generate_weight_normals(const KernelKey& kernel_key,
                                                                     const Stream& stream,
                                                                     std::uint32_t step, int row,
                                                                     int block) {
  const int block_count = ceil_div(kernel_key.input_count, kWordsPerBlock);
  if (row >= kernel_key.output_count || block >= block_count) return {};
  return gpu::generate_normal_block<Real>(
      stream, step, row * block_count + block,
      row * block_count * kWordsPerBlock + kernel_key.input_count);
}

}  // namespace learnsim::linear
