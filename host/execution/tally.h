// The accumulated results of all completed trials of an ensemble.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/execution/ensemble.h"
#include "host/execution/saved_trials.h"

namespace learnsim {

class SnapshotStore;

// For each variant, holds the set of completed trials, their statistics, the statistics of their
// paired differences from the baseline, and the saved trials. The contents are bit-identical for
// any batching and any order of additions and merges.
//
// add() is thread-safe. While add() may be running, other threads must access the tally only within
// run_exclusively().
class Tally {
 public:
  struct Variant {
    Statistics value_statistics;
    Statistics difference_statistics;
    TrialSet completed_trials = {};
    SavedTrials saved_rows = {};
  };

  // Creates an empty tally, which is cheap. `ensemble` must outlive it.
  explicit Tally(const Ensemble& ensemble);
  Tally(Tally&&) noexcept;
  Tally& operator=(Tally&&) noexcept;
  ~Tally();

  const Ensemble& get_ensemble() const { return *ensemble_; }

  const TrialSet& get_completed_trials(std::size_t variant_index) const {
    return variants_[variant_index].completed_trials;
  }
  // The trials completed by at least one variant. Tallies can be merged if these sets are disjoint.
  TrialSet get_started_trials() const;
  // The trials of `range` that are missing from at least one variant.
  TrialSet get_missing_trials(TrialRange range) const;
  // The trials of `range` that are missing from each variant.
  std::vector<TrialSet> get_missing_trials_by_variant(TrialRange range) const;
  // The trials that some variant has completed in both this tally and `other`.
  TrialSet find_overlap(const Tally& other) const;
  // Completed trials × steps, summed over all variants.
  double count_trial_steps() const;

  // get_values() is indexed like Simulator::get_columns(), and get_differences() like
  // Ensemble::get_pairs().
  const Statistics& get_values(std::size_t variant_index) const {
    return variants_[variant_index].value_statistics;
  }
  const Statistics& get_differences(std::size_t variant_index) const {
    return variants_[variant_index].difference_statistics;
  }
  const SavedTrials& get_saved_trials(std::size_t variant_index) const {
    return variants_[variant_index].saved_rows;
  }

  // The states of unfinished batches, which count toward nothing above. The store has its own lock.
  // add() and merge() remove the snapshots that are no longer needed.
  SnapshotStore& get_snapshots() { return *snapshots_; }
  const SnapshotStore& get_snapshots() const { return *snapshots_; }

  // The simulation time. merge() sums the times, which overstates it for concurrent MPI ranks.
  std::chrono::nanoseconds get_time() const { return time_; }
  void set_time(std::chrono::nanoseconds time);
  double get_seconds() const { return std::chrono::duration<double>(time_).count(); }

  // The names of the devices that ran any of the trials.
  const std::set<std::string>& get_device_names() const { return device_names_; }

  // The library versions of the GPUs that ran any of the trials. add_library_versions() is
  // thread-safe.
  const LibraryVersions& get_library_versions() const { return library_versions_; }
  void add_library_versions(const LibraryVersions& versions);

  struct Batch {
    std::size_t variant_index;
    const Records* records;
  };
  // Adds each batch's records for `range`, which must be missing from its variant. If the GPU
  // fails, the tally is unchanged.
  void add(TrialRange range, std::span<const Batch> batches, const Records& baseline,
           const std::string& device);

  // Waits for add() calls in progress, and blocks new ones until `action` returns.
  void run_exclusively(const std::function<void()>& action) const;

  // Merges a tally of the same ensemble. If the two overlap, throws InputError and changes nothing.
  void merge(const Tally& other);

  // Throws MachineError if memory ran out during add() or merge(), the only failure that leaves a
  // tally inconsistent. serialize_tally() calls this itself.
  void require_consistent() const;

 private:
  friend Tally deserialize_tally(std::string_view bytes, const Ensemble& ensemble,
                                 std::span<const std::size_t> variant_indices);
  struct Locks;

  void remove_obsolete_snapshots();

  const Ensemble* ensemble_;
  std::vector<Variant> variants_;
  std::chrono::nanoseconds time_ = {};
  std::set<std::string> device_names_;
  LibraryVersions library_versions_;
  std::unique_ptr<SnapshotStore> snapshots_;
  std::unique_ptr<Locks> locks_;
};

}  // namespace learnsim
