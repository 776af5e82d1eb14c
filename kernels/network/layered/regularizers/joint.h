// Joint training, the upper bound of continual learning: a phase samples uniformly from its own
// examples and those of all earlier phases.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "kernels/network/core/sampling.h"

namespace learnsim::network {

// Returns `earlier_pools`, followed by those of `new_pools` that it does not already contain.
inline std::vector<ExamplePool> merge_pools(std::vector<ExamplePool> earlier_pools,
                                            std::span<const ExamplePool> new_pools) {
  std::set<std::pair<int, int>> included_classes;
  for (const ExamplePool& pool : earlier_pools) included_classes.emplace(pool.task, pool.label);
  std::uint32_t start = 0;
  for (ExamplePool pool : new_pools) {
    const std::uint32_t size = pool.end - start;
    start = pool.end;
    if (!included_classes.emplace(pool.task, pool.label).second) continue;
    pool.end = (earlier_pools.empty() ? 0 : earlier_pools.back().end) + size;
    earlier_pools.push_back(pool);
  }
  return earlier_pools;
}

}  // namespace learnsim::network
