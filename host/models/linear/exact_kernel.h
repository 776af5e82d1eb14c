// The GPU's register kernel, compiled by NVRTC for one rule, shape, precision and set of noises.
// Its results are bit-identical to the precompiled kernel's, so the choice affects only the speed.
#pragma once

#include <cstdint>
#include <span>

#include "host/execution/device.h"
#include "host/models/linear/keys.h"
#include "kernels/cuda/module.h"

namespace learnsim {

// Sets LinearSetup::uses_exact_kernel wherever `trial_count` trials of the variants that share a
// kernel amortize its compilation. LEARNSIM_LINEAR_KERNEL overrides that.
void plan_exact_kernels(std::span<LinearSetup* const> variants, std::uint64_t trial_count);

// Whether `setup` runs a kernel from NVRTC on `gpu_info`. Without NVRTC it runs a precompiled one.
bool runs_exact_kernel(const LinearSetup& setup, const gpu::DeviceInfo& gpu_info);

// Compiles the kernel on first use. Returns null for the CPU, and unless runs_exact_kernel().
const gpu::Module* load_exact_kernel(const LinearSetup& setup, const Device& device);

}  // namespace learnsim
