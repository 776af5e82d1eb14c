// Finds the metrics of a program that are the same in every trial.
#pragma once

#include <vector>

#include "host/compiler/program.h"

namespace learnsim {

// Returns, for each metric, whether any data or control dependence leads to it from a draw.
std::vector<bool> find_random_metrics(const compiler::Program& program);

}  // namespace learnsim
