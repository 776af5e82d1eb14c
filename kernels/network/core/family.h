// Decides which variants can share a GPU trainer, and so its kernel launches.
#pragma once

#include <string>

#include "kernels/network/core/training_config.h"

namespace learnsim::network {

// Returns a key that is equal for two configurations only if they have the same memory layout and
// launch the same kernels on the same grids. They may then differ in values such as rates, keep
// fractions and σ.
std::string get_gpu_family(const TrainingConfig& config);

}  // namespace learnsim::network
