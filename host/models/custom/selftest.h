// The custom models that `learnsim selftest` runs.
#pragma once

#include <string_view>

#include "host/models/model_type.h"

namespace learnsim {

// Returns the embedded source that the experiments below call `name`, or an empty string.
std::string_view find_selftest_source(std::string_view name);

SelftestExperiments make_custom_selftest_experiments(const Device& device);

}  // namespace learnsim
