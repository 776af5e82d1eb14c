// The interface between the host and the linear kernels. D is the weight error: the student's
// weights minus the teacher's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "kernels/cuda/module.h"
#include "kernels/linear/launch_params.h"
#include "kernels/simd/isa.h"

namespace learnsim::linear {

// The state layout and cost of a kernel on a device. It depends only on the variant, never on the
// number of trials.
struct KernelLayout {
  const char* name;
  std::size_t state_size;    // elements per trial
  int trial_multiple;        // the trial count of `state` is padded to a multiple of this
  int resident_trial_count;  // trials needed to saturate one core or multiprocessor
  double seconds_per_step;   // estimate for resident_trial_count trials, used only to size batches
                             // and windows
  std::function<std::int64_t(int trial, int row, int column)>
      get_state_index;  // returns the index of D[row][column] in `state`
};

template <class Real>
KernelLayout get_cpu_layout(const KernelKey& kernel_key, Isa isa);
template <class Real>
void advance_on_cpu(const LaunchParams<Real>& params, Isa isa);

// `exact_kernel` is the register kernel as NVRTC compiled it for this KernelKey and Real, or null
// for a precompiled kernel. The state and the results are the same with either.
template <class Real>
KernelLayout get_gpu_layout(const KernelKey& kernel_key, const gpu::Module* exact_kernel);
template <class Real>
void advance_on_gpu(const LaunchParams<Real>& params, const gpu::Module* exact_kernel);

}  // namespace learnsim::linear
