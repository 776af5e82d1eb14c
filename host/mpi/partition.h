// Partitions a node's cores and GPUs, and the trials, among ranks. This file does not depend on
// MPI.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <span>
#include <vector>

#include "host/execution/trial_set.h"

namespace learnsim::mpi {

// `visible_resources[rank]` lists the cores or GPUs that a rank on this node may use. Each resource
// is assigned to the eligible rank that has the fewest so far. A rank that receives none shares the
// least-shared resource visible to it.
inline std::vector<std::vector<std::uint64_t>> assign_resources(
    const std::vector<std::vector<std::uint64_t>>& visible_resources) {
  std::map<std::uint64_t, std::vector<std::size_t>> ranks_by_resource;
  for (std::size_t rank = 0; rank < visible_resources.size(); ++rank) {
    for (const std::uint64_t resource : visible_resources[rank])
      ranks_by_resource[resource].push_back(rank);
  }
  std::vector<std::vector<std::uint64_t>> assignments(visible_resources.size());
  for (const auto& [resource, ranks] : ranks_by_resource) {
    assignments[std::ranges::min(ranks, {}, [&](std::size_t rank) {
      return assignments[rank].size();
    })].push_back(resource);
  }
  std::map<std::uint64_t, int> share_counts;
  for (std::size_t rank = 0; rank < visible_resources.size(); ++rank) {
    if (!assignments[rank].empty() || visible_resources[rank].empty()) continue;
    assignments[rank] = {std::ranges::min(visible_resources[rank], {}, [&](std::uint64_t resource) {
      return share_counts[resource];
    })};
    ++share_counts[assignments[rank].front()];
  }
  return assignments;
}

// Returns the subset of `trials` that `rank` runs. Its size is proportional to weights[rank].
inline TrialSet get_rank_trials(const TrialSet& trials, std::span<const int> weights,
                                std::size_t rank) {
  const auto get_boundary = [&](std::size_t rank_count) {
    return trials.size() *
           std::reduce(weights.begin(), weights.begin() + rank_count, std::uint64_t{0}) /
           std::reduce(weights.begin(), weights.end(), std::uint64_t{0});
  };
  const std::uint64_t first = get_boundary(rank);
  const std::uint64_t end = get_boundary(rank + 1);
  TrialSet rank_trials;
  std::uint64_t range_offset = 0;
  for (const TrialRange range : trials.get_ranges()) {
    const auto get_trial_at = [&](std::uint64_t index) {
      return range.first + std::clamp(index, range_offset, range_offset + range.size()) -
             range_offset;
    };
    rank_trials.add({get_trial_at(first), get_trial_at(end)});
    range_offset += range.size();
  }
  return rank_trials;
}

// Returns the missing trials of each variant that `rank` runs. All variants of one trial go to the
// same rank, because each is compared with the same trial of the baseline variant. Trials that are
// missing from only some variants cost less, so they are partitioned separately. Each of the
// disjoint `resumed_ranges` goes whole to the rank that has its middle trial.
inline std::vector<TrialSet> get_rank_trials(std::vector<TrialSet> missing_trials,
                                             std::span<const int> weights, std::size_t rank,
                                             std::span<const TrialRange> resumed_ranges = {}) {
  TrialSet missing_in_any;
  TrialSet missing_in_all = missing_trials.front();
  for (const TrialSet& trials : missing_trials) {
    missing_in_any.add(trials);
    missing_in_all = missing_in_all.intersect(trials);
  }
  TrialSet assigned_trials = get_rank_trials(missing_in_all, weights, rank);
  assigned_trials.add(get_rank_trials(missing_in_any.subtract(missing_in_all), weights, rank));
  for (const TrialRange range : resumed_ranges) {
    if (!missing_in_any.contains(range)) continue;  // its trials restart
    const std::uint64_t middle = range.first + range.size() / 2;
    if (assigned_trials.contains({middle, middle + 1})) {
      assigned_trials.add(range);
    } else {
      assigned_trials = assigned_trials.subtract(TrialSet(range));
    }
  }
  for (TrialSet& trials : missing_trials) trials = trials.intersect(assigned_trials);
  return missing_trials;
}

}  // namespace learnsim::mpi
