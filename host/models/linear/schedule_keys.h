// Converts the configuration keys for the gain (the effective learning rate) and the perturbation's
// standard deviation σ to a Schedule.
#pragma once

#include <cstdint>

#include "host/config/settings.h"
#include "host/models/linear/theory/problem.h"

namespace learnsim {

// All fields of `problem` except its schedule must be set.
Schedule read_schedule(const Settings& settings, LinearProblem problem);

// Reads the key "steps". If the schedule has per-step lists, it defaults to their length and must
// equal it.
std::int64_t read_steps(const Settings& settings, const Schedule& schedule);

}  // namespace learnsim
