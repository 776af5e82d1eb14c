#include "host/execution/snapshot_store.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace learnsim {

std::vector<Snapshot> SnapshotStore::list_snapshots() const {
  const std::lock_guard lock(mutex_);
  return snapshots_;
}

std::optional<Snapshot> SnapshotStore::find_snapshot(std::span<const std::size_t> variants,
                                                     TrialRange trials) const {
  const std::lock_guard lock(mutex_);
  for (const Snapshot& snapshot : snapshots_) {
    if (snapshot.trials == trials && std::ranges::equal(snapshot.variants, variants))
      return snapshot;
  }
  return std::nullopt;
}

double SnapshotStore::count_trial_steps() const {
  const std::lock_guard lock(mutex_);
  double trial_steps = 0;
  for (const Snapshot& snapshot : snapshots_) trial_steps += snapshot.trial_steps;
  return trial_steps;
}

void SnapshotStore::add_snapshot(Snapshot snapshot) {
  const std::lock_guard lock(mutex_);
  insert_sorted(std::move(snapshot));
}

std::vector<Snapshot> SnapshotStore::extract_if(
    const std::function<bool(const Snapshot&)>& predicate) {
  const std::lock_guard lock(mutex_);
  std::vector<Snapshot> extracted;
  for (Snapshot& snapshot : std::exchange(snapshots_, {}))
    (predicate(snapshot) ? extracted : snapshots_).push_back(std::move(snapshot));
  return extracted;
}

bool SnapshotStore::replace_snapshots(
    std::span<const std::size_t> variants, TrialRange trials, std::size_t byte_count,
    std::size_t max_byte_count, const std::function<std::vector<Snapshot>()>& make_snapshots) {
  const auto is_listed = [&](std::size_t index) { return std::ranges::contains(variants, index); };
  const auto is_overlapping = [&](const Snapshot& snapshot) {
    return snapshot.trials == trials && std::ranges::any_of(snapshot.variants, is_listed);
  };
  std::unique_lock lock(mutex_);
  std::size_t stored_byte_count = reserved_byte_count_;
  std::size_t replaced_byte_count = 0;
  for (const Snapshot& snapshot : snapshots_) {
    stored_byte_count += snapshot.state->size();
    if (is_overlapping(snapshot)) replaced_byte_count += snapshot.state->size();
  }
  const std::size_t growth = byte_count - std::min(byte_count, replaced_byte_count);
  const std::size_t required_byte_count =
      replaced_byte_count > 0 ? byte_count : stored_byte_count + byte_count;
  if (growth > 0 && required_byte_count > max_byte_count) return false;

  // The lock is released while the states are copied, which may take seconds.
  reserved_byte_count_ += growth;
  lock.unlock();
  std::vector<Snapshot> replacements;
  try {
    replacements = make_snapshots();
  } catch (...) {
    lock.lock();
    reserved_byte_count_ -= growth;
    throw;
  }
  lock.lock();
  reserved_byte_count_ -= growth;
  for (const Snapshot& snapshot : snapshots_) {
    if (is_overlapping(snapshot) && !std::ranges::all_of(snapshot.variants, is_listed)) return true;
  }
  std::erase_if(snapshots_, is_overlapping);
  for (Snapshot& snapshot : replacements) insert_sorted(std::move(snapshot));
  return true;
}

void SnapshotStore::insert_sorted(Snapshot snapshot) {
  const auto get_key = [](const Snapshot& item) {
    return std::tie(item.trials.first, item.variants);
  };
  const auto position = std::ranges::upper_bound(snapshots_, get_key(snapshot), {}, get_key);
  snapshots_.insert(position, std::move(snapshot));
}

}  // namespace learnsim
