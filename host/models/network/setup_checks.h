// Rejects combinations of the network model's keys that are valid one by one.
#pragma once

#include "host/models/network/setup.h"

namespace learnsim {

// Throws InputError if the targets are real and a key needs classes.
void check_regression_keys(const NetworkSetup& setup);

// Throws InputError if a key that all models share has no meaning under this model's keys.
void check_common_keys(const NetworkSetup& setup);

// Throws InputError if there are more tasks than the metrics and the methods allow.
void check_task_count(const NetworkSetup& setup);

}  // namespace learnsim
