#include "host/execution/tally.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>
#include <shared_mutex>
#include <utility>

#include "host/base/errors.h"
#include "host/execution/snapshot_store.h"

namespace learnsim {

struct Tally::Locks {
  // Runs `change`, which can fail only by running out of memory, and records whether it finished.
  template <class Change>
  void apply_update(const Change& change) {
    ++unfinished_update_count;
    change();
    --unfinished_update_count;
  }

  std::shared_mutex update_mutex;  // held shared by add(), and exclusively by run_exclusively()
  std::mutex entry_mutex;  // prevents overlapping add() calls from starving run_exclusively()
  std::mutex mutex;        // guards all but the statistics, which have their own locks
  std::atomic<int> unfinished_update_count = 0;
};

Tally::Tally(const Ensemble& ensemble)
    : ensemble_(&ensemble),
      snapshots_(std::make_unique<SnapshotStore>()),
      locks_(std::make_unique<Locks>()) {
  variants_.reserve(ensemble.size());
  for (std::size_t index = 0; index < ensemble.size(); ++index) {
    variants_.push_back({Statistics(ensemble.get_variant(index).get_columns().size()),
                         Statistics(ensemble.get_pairs(index).size())});
  }
}

Tally::Tally(Tally&&) noexcept = default;
Tally& Tally::operator=(Tally&&) noexcept = default;
Tally::~Tally() = default;

TrialSet Tally::get_started_trials() const {
  TrialSet trials;
  for (const Variant& variant : variants_) trials.add(variant.completed_trials);
  return trials;
}

TrialSet Tally::get_missing_trials(TrialRange range) const {
  return compute_union(get_missing_trials_by_variant(range));
}

std::vector<TrialSet> Tally::get_missing_trials_by_variant(TrialRange range) const {
  std::vector<TrialSet> sets;
  sets.reserve(variants_.size());
  for (const Variant& variant : variants_)
    sets.push_back(TrialSet(range).subtract(variant.completed_trials));
  return sets;
}

TrialSet Tally::find_overlap(const Tally& other) const {
  TrialSet trials;
  for (std::size_t index = 0; index < variants_.size(); ++index) {
    trials.add(get_completed_trials(index).intersect(other.get_completed_trials(index)));
  }
  return trials;
}

double Tally::count_trial_steps() const {
  double steps = 0;
  for (std::size_t index = 0; index < variants_.size(); ++index) {
    steps += ensemble_->count_trial_steps(index, get_completed_trials(index));
  }
  return steps;
}

void Tally::set_time(std::chrono::nanoseconds time) {
  // Half the maximum, so that the sum of two times in merge() cannot overflow.
  constexpr auto kMaxTime = std::chrono::nanoseconds::max() / 2;
  time_ = std::clamp(time, {}, kMaxTime);
}

void Tally::add(TrialRange range, std::span<const Batch> batches, const Records& baseline,
                const std::string& device) {
  const std::size_t saved_trial_count = ensemble_->get_saved_range(range).size();
  std::vector<std::string> rows;
  StatisticsUpdate update;
  for (const auto& [index, records] : batches) {
    Variant& variant = variants_[index];
    update.add_records(variant.value_statistics, *records);
    update.add_differences(variant.difference_statistics, baseline, *records,
                           ensemble_->get_pairs(index));
    if (saved_trial_count > 0)
      rows.push_back(RowFormat(*ensemble_, index).pack(*records, saved_trial_count));
  }
  update.reduce();

  std::unique_lock entry_lock(locks_->entry_mutex);
  const std::shared_lock update_lock(locks_->update_mutex);
  entry_lock.unlock();
  locks_->apply_update([&] {
    update.commit();
    const std::lock_guard lock(locks_->mutex);
    for (std::size_t k = 0; k < batches.size(); ++k) {
      Variant& variant = variants_[batches[k].variant_index];
      variant.completed_trials.add(range);
      if (saved_trial_count > 0) variant.saved_rows.add(range.first, std::move(rows[k]));
    }
    device_names_.insert(device);
    remove_obsolete_snapshots();
  });
}

void Tally::add_library_versions(const LibraryVersions& versions) {
  const std::lock_guard lock(locks_->update_mutex);
  library_versions_.insert_range(versions);
}

void Tally::run_exclusively(const std::function<void()>& action) const {
  const std::lock_guard entry_lock(locks_->entry_mutex);
  const std::lock_guard exclusive_lock(locks_->update_mutex);
  action();
}

void Tally::merge(const Tally& other) {
  other.require_consistent();
  if (const TrialSet overlapping_trials = find_overlap(other); !overlapping_trials.empty()) {
    throw InputError("cannot merge, because both inputs contain trials " +
                     overlapping_trials.to_string());
  }
  locks_->apply_update([&] {
    for (std::size_t index = 0; const Variant& source : other.variants_) {
      Variant& target = variants_[index++];
      if (source.completed_trials.empty()) continue;
      target.value_statistics.merge(source.value_statistics);
      target.difference_statistics.merge(source.difference_statistics);
      target.completed_trials.add(source.completed_trials);
      target.saved_rows.merge(source.saved_rows);
    }
    set_time(time_ + other.time_);
    device_names_.insert(other.device_names_.begin(), other.device_names_.end());
    library_versions_.insert_range(other.library_versions_);
    for (Snapshot& snapshot : other.snapshots_->list_snapshots())
      snapshots_->add_snapshot(std::move(snapshot));
    remove_obsolete_snapshots();
  });
}

void Tally::remove_obsolete_snapshots() {
  snapshots_->extract_if([&](const Snapshot& snapshot) {
    const auto is_complete = [&](std::size_t index) {
      return get_completed_trials(index).contains(snapshot.trials);
    };
    // The other variants need the baseline's records for their paired differences.
    return snapshot.variants == std::vector{ensemble_->get_baseline_index()}
               ? std::ranges::all_of(std::views::iota(0UZ, variants_.size()), is_complete)
               : std::ranges::any_of(snapshot.variants, is_complete);
  });
}

void Tally::require_consistent() const {
  if (locks_->unfinished_update_count > 0)
    throw MachineError("out of memory while updating the statistics, which are now inconsistent");
}

}  // namespace learnsim
