// Simulates linear variants on a device, with one kernel launch per window of steps.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/execution/simulator.h"
#include "host/models/linear/keys.h"
#include "kernels/linear/dispatch.h"

namespace learnsim {

linear::KernelKey get_kernel_key(const LinearProblem& problem);
// Returns a text that is equal for variants with the same KernelKey and precision.
std::string describe_kernel(const LinearSetup& setup);
linear::KernelLayout get_kernel_layout(const LinearSetup& setup, const Device& device);
Workload estimate_linear_workload(const LinearSetup& setup, const Device& device);

// Returns an array, with zero trials so far, for the final weight error: the student's weights
// minus the teacher's.
Array make_empty_weight_array(const LinearProblem& problem);

// All `variants` must have the same KernelKey and precision, because they share each launch.
std::vector<Records> simulate_linear(std::span<const LinearSetup* const> variants,
                                     const TrialRequest& trials, const Device& device,
                                     Progress& progress, std::int64_t max_window_length = 1 << 16);

}  // namespace learnsim
