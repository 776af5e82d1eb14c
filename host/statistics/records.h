// The values recorded by a batch of trials.
#pragma once

#include <bit>
#include <cstddef>
#include <variant>
#include <vector>

#include "host/base/array.h"
#include "kernels/cuda/runtime.h"
#include "kernels/statistics/bucket.h"

namespace learnsim {

// Both constants are NaNs, with distinct bit patterns. kUndefinedValue counts as missing but never
// as censored, regardless of the column's Ranking.
inline constexpr auto kDivergedValue = std::bit_cast<double>(statistics::kIndeterminateBits);
inline constexpr auto kUndefinedValue = std::bit_cast<double>(statistics::kUndefinedBits);

// Column c of trial i is at [c * trial_count + i]. NaN means that the trial has no such value. An
// infinity, or kDivergedValue in a bounded metric, means that it diverged.
struct Records {
  std::size_t trial_count = 0;
  std::variant<std::vector<double>, gpu::Buffer<double>> values;
  // The final weights of the first TrialRequest::weight_trial_count trials.
  std::vector<Array> weights = {};

  // Returns a host copy of `values`, which may be on the host or on the GPU.
  std::vector<double> download() const {
    const auto* gpu_buffer = std::get_if<gpu::Buffer<double>>(&values);
    return gpu_buffer != nullptr ? gpu_buffer->download() : std::get<std::vector<double>>(values);
  }
};

}  // namespace learnsim
