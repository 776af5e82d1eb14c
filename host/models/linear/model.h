// The linear model: a linear student network that learns to imitate a linear teacher network.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "host/models/linear/keys.h"
#include "host/models/model.h"

namespace learnsim {

std::unique_ptr<Model> make_linear_model(const LinearSetup& setup);

// Calls plan_exact_kernels() for `models`, which make_linear_model() returned.
void plan_linear_models(std::span<const std::unique_ptr<Model>> models, std::uint64_t trial_count);

}  // namespace learnsim
