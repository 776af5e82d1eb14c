// Bounds on the integers of a graph, which make some index checks and 64-bit comparisons needless.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "host/compiler/graph.h"

namespace learnsim::compiler {

// Both ends are included.
struct IntegerRange {
  std::int64_t min = std::numeric_limits<std::int64_t>::min();
  std::int64_t max = std::numeric_limits<std::int64_t>::max();

  bool is_within(std::int64_t low, std::int64_t high) const { return low <= min && max <= high; }
};

// Returns, for each node of integer type, a range that holds all of its elements in every trial.
std::vector<IntegerRange> find_integer_ranges(const Graph& graph);

}  // namespace learnsim::compiler
