// Assigns buffers to arrays by their live ranges, so that updates are made in place where possible.
// A materialized node is one whose value is stored, not recomputed by each reader.
#pragma once

#include <vector>

#include "host/compiler/schedule.h"

namespace learnsim::compiler {

// Sets Schedule::buffers and Schedule::node_buffers. `order` has the materialized nodes in the
// order in which they run.
void assign_buffers(Schedule& schedule, const std::vector<int>& order);

}  // namespace learnsim::compiler
