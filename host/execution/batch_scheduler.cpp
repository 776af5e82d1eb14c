#include "host/execution/batch_scheduler.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/common/assert.h"
#include "kernels/common/macros.h"

namespace learnsim {

struct BatchScheduler::TrialChunk {
  TrialRange trials;
  std::vector<std::size_t> variants;  // each is missing all of `trials`
  std::size_t assigned_variant_count = 0;
  std::list<std::size_t> fixed_group_sizes;  // of the next batches, if they have snapshots
  // One per device. Only that device's workers hold strong references, so GPU records are freed on
  // the GPU that allocated them.
  std::vector<std::weak_ptr<BaselineRecords>> baselines;
};

BatchScheduler::BatchScheduler(std::vector<TrialSet> missing_trials, std::size_t baseline,
                               std::span<const BatchSizer> sizers,
                               std::span<const Snapshot> snapshots)
    : sizers_(sizers),
      baseline_index_(baseline),
      variant_order_(sizers.front().get_variant_order()),
      missing_trials_(std::move(missing_trials)),
      total_trial_count_(compute_union(missing_trials_).size()),
      unassigned_trial_count_(total_trial_count_) {
  variant_order_.insert(variant_order_.begin(), baseline_index_);
  for (std::size_t device_index = 0; device_index < sizers.size(); ++device_index) {
    max_chunk_size_ = std::min(
        max_chunk_size_,
        sizers[device_index].get_max_trials_per_worker());  // any device may steal from any chunk
    worker_devices_.insert(worker_devices_.end(),
                           sizers[device_index].choose_worker_count(missing_trials_), device_index);
  }
  for (const Snapshot& snapshot : snapshots) {
    ResumedChunk& chunk = resumed_chunks_[snapshot.trials.first];
    chunk.end = snapshot.trials.end;
    chunk.groups.push_back(snapshot.variants);
  }
}

std::shared_ptr<BatchScheduler::TrialChunk> BatchScheduler::create_chunk(std::size_t device_index) {
  // The next range of trials that `variant` is missing, or an empty range.
  const auto find_next_missing_range = [&](std::size_t variant) -> TrialRange {
    const std::span ranges = missing_trials_[variant].get_ranges();
    const auto missing_range = std::ranges::upper_bound(ranges, next_trial_, {}, &TrialRange::end);
    if (missing_range == ranges.end()) return {kTrialIndexLimit, kTrialIndexLimit};
    return {std::max(missing_range->first, next_trial_), missing_range->end};
  };
  auto chunk = std::make_shared<TrialChunk>();
  auto& [first, end] = chunk->trials;
  first = kTrialIndexLimit;
  for (const std::size_t variant : variant_order_)
    first = std::min(first, find_next_missing_range(variant).first);
  end = first + std::min(max_chunk_size_, sizers_[device_index].choose_chunk_size(
                                              unassigned_trial_count_, total_trial_count_,
                                              sizers_.size(), worker_devices_.size()));
  const auto next_resumed = resumed_chunks_.lower_bound(first);
  const bool is_resumed = next_resumed != resumed_chunks_.end() && next_resumed->first == first;
  if (next_resumed != resumed_chunks_.end())
    end = is_resumed ? next_resumed->second.end : std::min(end, next_resumed->first);
  for (const std::size_t variant : variant_order_) {
    const TrialRange missing_range = find_next_missing_range(variant);
    if (missing_range.first == first) chunk->variants.push_back(variant);
    end = std::min(end, missing_range.first == first ? missing_range.end : missing_range.first);
  }
  if (is_resumed) restore_groups(*chunk, next_resumed->second);
  chunk->baselines.resize(sizers_.size());
  next_trial_ = end;
  unassigned_trial_count_ -= chunk->trials.size();
  return open_chunks_.emplace_back(std::move(chunk));
}

// Moves the groups to the front of the chunk. The baseline stays first if it is missing. Otherwise
// its snapshot is no batch, and serves the first worker that needs its records.
void BatchScheduler::restore_groups(TrialChunk& chunk, const ResumedChunk& resumed_chunk) const {
  std::vector<std::vector<std::size_t>> groups = resumed_chunk.groups;
  std::vector<std::size_t> baseline_group = {baseline_index_};
  const auto has_baseline = [&](const auto& group) { return group.front() == baseline_index_; };
  if (const auto group = std::ranges::find_if(groups, has_baseline); group != groups.end()) {
    baseline_group = *group;
    groups.erase(group);
  }
  if (has_baseline(chunk.variants)) groups.insert(groups.begin(), baseline_group);

  std::vector<std::size_t> variants;
  for (const std::vector<std::size_t>& group : groups) {
    variants.append_range(group);
    chunk.fixed_group_sizes.push_back(group.size());
  }
  const std::set grouped_variants(std::from_range, variants);
  for (const std::size_t variant : chunk.variants) {
    if (!grouped_variants.contains(variant)) variants.push_back(variant);
  }
  LEARNSIM_EXPECT(variants.size() == chunk.variants.size());
  chunk.variants = std::move(variants);
}

std::size_t BatchScheduler::choose_group_size(TrialChunk& chunk, std::size_t device_index) const {
  if (!chunk.fixed_group_sizes.empty()) {
    const std::size_t size = chunk.fixed_group_sizes.front();
    chunk.fixed_group_sizes.pop_front();
    return size;
  }
  const BatchSizer& sizer = sizers_[device_index];
  const std::span variants = std::span(chunk.variants).subspan(chunk.assigned_variant_count);
  // At most an equal fraction of the variants, so that every worker gets work. If that would not
  // fill a GPU, it suffices that every device gets work.
  const std::size_t max_variant_count =
      std::clamp(sizer.get_min_group_size(variants.front(), chunk.trials.size()),
                 ceil_div(chunk.variants.size(), worker_devices_.size()),
                 ceil_div(chunk.variants.size(), sizers_.size()));
  return sizer.choose_group_size(variants.first(std::min(max_variant_count, variants.size())),
                                 chunk.trials.size());
}

BatchScheduler::Batch BatchScheduler::get_next_batch(std::size_t device_index,
                                                     const Batch& previous_batch) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<TrialChunk> chunk = previous_batch.chunk;
  if (!chunk || chunk->assigned_variant_count == chunk->variants.size()) {
    if (unassigned_trial_count_ == 0 && open_chunks_.empty()) return {};
    chunk = unassigned_trial_count_ > 0 ? create_chunk(device_index) : open_chunks_.front();
  }

  const std::span variants =
      std::span(chunk->variants)
          .subspan(chunk->assigned_variant_count, choose_group_size(*chunk, device_index));
  const bool is_baseline = variants.front() == baseline_index_;
  chunk->assigned_variant_count += variants.size();
  if (chunk->assigned_variant_count == chunk->variants.size()) open_chunks_.remove(chunk);

  std::shared_ptr<BaselineRecords> baseline = chunk->baselines[device_index].lock();
  if (!baseline) chunk->baselines[device_index] = baseline = std::make_shared<BaselineRecords>();
  return {chunk->trials, variants, baseline, chunk,
          is_baseline ? std::unique_lock(baseline->mutex) : std::unique_lock<std::mutex>()};
}

}  // namespace learnsim
