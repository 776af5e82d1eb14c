// Selects the shape of the GPU's register kernel for a variant. It needs no GPU. `real_bytes` is
// the size of a number in the variant's precision.
#pragma once

#include <optional>

#include "kernels/linear/cuda/register_shape.h"

namespace learnsim::linear {

// About how many times longer a step takes if the shape is known only at run time, so that the
// tiles are in memory. It is an estimate from the number of memory accesses.
inline constexpr double kRuntimeShapeSlowdown = 6;

// The shape of Cho, Katahira and Okada. Its exact kernel is precompiled, for node perturbation in
// single precision without noise.
inline constexpr int kPrecompiledOutputCount = 17;
inline constexpr int kPrecompiledInputCount = 10;
bool has_precompiled_exact_kernel(const KernelKey& kernel_key, int real_bytes);

// Returns the shape with the fewest instructions per trial whose tiles fit in registers, if there
// is one.
std::optional<RegisterShape> select_register_shape(const KernelKey& kernel_key, int real_bytes);

// Returns the approximate number of instructions of one thread in a step of the exact kernel.
double estimate_step_instructions(const RegisterShape& shape, int real_bytes);

}  // namespace learnsim::linear
