// The stored states of batches that are not yet in the tally (the statistics of finished trials).
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/execution/trial_set.h"

namespace learnsim {

// A hash of the release number and of the source files that define the meaning of a state.
// cmake/SourceHash.cmake generates the definition.
std::string_view get_source_hash();

// The state of one call of Simulator::simulate() or simulate_group().
struct Snapshot {
  std::vector<std::size_t> variants;  // in the order of the call
  TrialRange trials;
  // If true, `state` is one variant's final records. The baseline's are kept until every variant
  // has finished these trials, and another variant's until the baseline has finished them.
  bool is_finished = false;
  double trial_steps = 0;  // the work that `state` holds
  std::string device_name;
  std::string source_hash;
  std::shared_ptr<const std::string> state = {};
};

// All methods are thread-safe.
class SnapshotStore {
 public:
  // Sorted by first trial, and then by variants.
  std::vector<Snapshot> list_snapshots() const;
  std::optional<Snapshot> find_snapshot(std::span<const std::size_t> variants,
                                        TrialRange trials) const;
  double count_trial_steps() const;

  // Adds `snapshot` without any check.
  void add_snapshot(Snapshot snapshot);
  // Removes and returns the snapshots that satisfy `predicate`, which is called in sorted order.
  std::vector<Snapshot> extract_if(const std::function<bool(const Snapshot&)>& predicate);

  // Replaces the snapshots of `variants` and `trials` by make_snapshots(), whose states must total
  // `byte_count`. Does nothing if that would remove the state of another variant. Returns false,
  // without calling make_snapshots(), if all states would then exceed `max_byte_count`. A batch
  // that has a snapshot is refused only if it alone exceeds that, so that its progress is not
  // frozen.
  bool replace_snapshots(std::span<const std::size_t> variants, TrialRange trials,
                         std::size_t byte_count, std::size_t max_byte_count,
                         const std::function<std::vector<Snapshot>()>& make_snapshots);

 private:
  void insert_sorted(Snapshot snapshot);

  mutable std::mutex mutex_;
  std::vector<Snapshot> snapshots_;
  std::size_t reserved_byte_count_ = 0;  // the growth from replace_snapshots() calls in progress
};

}  // namespace learnsim
