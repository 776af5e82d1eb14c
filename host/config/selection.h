// Reads the keys `select`, `select_by` and `select_on`, which choose the best value of swept keys.
// The choice is made on replicas: copies of the variants that run on independent random numbers. So
// it does not bias the results of the variants themselves.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "host/config/inputs.h"

namespace learnsim {

// A model that has this key can be scored on a validation split.
inline constexpr std::string_view kEvaluationKey = "evaluate_on";
inline constexpr const char* kValidationSplit = "validation";

// Sets Experiment::selected_keys, and appends a replica of each variant that sweeps a
// selected key. `variant_keys` has the state behind each variant's settings, which must not have
// been read yet. `shared` reads the keys of the whole experiment. Throws InputError.
void add_selection_replicas(Experiment& experiment, const Settings& shared,
                            std::span<const std::shared_ptr<VariantKeys>> variant_keys);

}  // namespace learnsim
