// Checks that single precision does not change the results of a custom model.
#pragma once

#include <span>

#include "host/base/workers.h"
#include "host/config/experiment.h"
#include "host/models/custom/simulation.h"

namespace learnsim {

// Compares a bounded number of the single-precision variants with double precision, on the CPU.
// `setups` has an item for each variant. Throws InputError if one differs beyond rounding.
void check_single_precision(const Experiment& experiment,
                            std::span<const CustomSetup* const> setups, int thread_count,
                            const Poll& poll);

}  // namespace learnsim
