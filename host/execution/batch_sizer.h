// Heuristics for a device's batch sizes. They never affect the results. A chunk is a contiguous
// range of trials, and a batch runs one chunk for a group of variants (see batch_scheduler.h).
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "host/execution/device.h"
#include "host/execution/ensemble.h"

namespace learnsim {

class BatchSizer {
 public:
  // If `device` is a GPU, it must be selected on the calling thread.
  BatchSizer(const Ensemble& ensemble, const Device& device);

  // The number of worker threads to start. `trials` has one set per variant.
  std::size_t choose_worker_count(std::span<const TrialSet> trials) const;

  // The indices of all variants except the baseline, grouped by Workload::family with the
  // baseline's family first, and then slowest first.
  std::vector<std::size_t> get_variant_order() const;

  // The maximum number of trials that fit in one worker's memory budget.
  std::uint64_t get_max_trials_per_worker() const { return max_trials_per_worker_; }

  // The trial count of the next chunk, when `unassigned_count` of `total_count` trials remain.
  std::uint64_t choose_chunk_size(std::uint64_t unassigned_count, std::uint64_t total_count,
                                  std::size_t device_count, std::size_t worker_count) const;

  // The number of variants like `variant`, at `trial_count` trials each, below which a group should
  // not be split among this device's workers.
  std::size_t get_min_group_size(std::size_t variant, std::uint64_t trial_count) const;

  // How many leading elements of `variants` should run `trial_count` trials as one batch.
  std::size_t choose_group_size(std::span<const std::size_t> variants,
                                std::uint64_t trial_count) const;

  // Whether a batch that an earlier run chose is valid on this device, and fits in its memory.
  bool can_run_batch(std::span<const std::size_t> variants, std::uint64_t trial_count) const;

 private:
  double get_seconds_per_trial(std::size_t variant_index) const;
  std::uint64_t find_min_efficient_trial_count() const;

  const Ensemble* ensemble_;
  std::vector<Workload> workloads_;   // including the records' time and memory
  std::size_t multiprocessor_count_;  // 0 for the CPU
  double target_seconds_;
  std::size_t thread_count_;
  std::size_t bytes_per_thread_;
  std::uint64_t max_trials_per_worker_;
  std::uint64_t chunk_granularity_;  // chunk sizes are multiples of this where possible
  std::uint64_t max_chunk_size_;
  double effective_variant_count_;  // total time of all variants / time of the slowest
};

}  // namespace learnsim
