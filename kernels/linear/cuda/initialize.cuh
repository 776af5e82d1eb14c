// Generates each trial's initial D, in the layout of the kernel that will advance it.
// D is the weight error: the student's weights minus the teacher's.
#pragma once

#include <cstdint>

#include "kernels/linear/launch_params.h"
#include "kernels/random/normal.cuh"

namespace learnsim::linear {

// One thread per four rows of one column. `trial_count` includes padding.
template <class Real, class Shape>
__global__ void initialize_trials(const __grid_constant__ LaunchParams<Real> params, Shape shape,
                                  int trial_count) {
  const std::int64_t thread_index = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int trial = thread_index % trial_count;
  const int index_in_trial = thread_index / trial_count;
  const int block_count = ceil_div(shape.row_count, kWordsPerBlock);
  const int block = index_in_trial % block_count;
  const int column = index_in_trial / block_count;
  if (column >= shape.column_count) return;
  const VariantParams<Real>& variant = params.variants[blockIdx.y];
  if (index_in_trial == 0) {
    variant.exponents[trial] = variant.initial_exponent;
    variant.mean_error[trial] = variant.initial_error;
    variant.mean_error_residuals[trial] = 0;
  }
  const auto normals = gpu::generate_normal_block<Real>(
      params.get_stream(trial, StreamId::kInitialState), column, block,
      column < params.input_count ? params.output_count : 0);
#pragma unroll
  for (int k = 0; k < kWordsPerBlock; ++k) {
    const int row = kWordsPerBlock * block + k;
    if (row >= shape.row_count) break;
    variant.state[shape.get_state_index(trial, row, column)] =
        normals.values[k] * variant.initial_stddev;
  }
}

}  // namespace learnsim::linear
