// Assigns batches of trials to worker threads. The baseline is the variant that the others are
// compared with. Records are the values that trials output (host/statistics/records.h).
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "host/execution/batch_sizer.h"
#include "host/execution/snapshot_store.h"
#include "host/execution/trial_set.h"

namespace learnsim {

// The trials are split into contiguous chunks, and each chunk's variants into batches. A worker
// finishes all variants of its chunk first, and steals from other chunks only when no trials are
// unassigned. Workers therefore rarely wait for the baseline's records, which are retained for at
// most one chunk per worker.
class BatchScheduler {
 public:
  // The baseline's records for one chunk on one device, computed by the batch that has the
  // baseline, or else by the first worker that needs them.
  struct BaselineRecords {
    std::mutex mutex;
    std::optional<Records> records;
  };

  struct TrialChunk;

  struct Batch {
    TrialRange trials;
    std::span<const std::size_t> variants;  // these share launches; a baseline is the first
    std::shared_ptr<BaselineRecords> baseline;
    std::shared_ptr<TrialChunk> chunk;
    // If the batch has the baseline, this holds baseline->mutex, so that no other worker computes
    // it.
    std::unique_lock<std::mutex> baseline_lock;
  };

  // `missing_trials` has one set per variant, and `baseline` is the baseline's variant index.
  // `sizers` has one element per device, and must outlive the scheduler. Each of `snapshots`
  // becomes one batch again; SnapshotCollector::discard_unusable_snapshots() must have accepted it.
  BatchScheduler(std::vector<TrialSet> missing_trials, std::size_t baseline,
                 std::span<const BatchSizer> sizers, std::span<const Snapshot> snapshots);

  // The device index of each worker thread to start.
  std::span<const std::size_t> get_worker_devices() const { return worker_devices_; }

  // Returns a worker's next batch. `previous_batch` is empty on the first call. The result has no
  // variants when no work remains.
  Batch get_next_batch(std::size_t device_index, const Batch& previous_batch);

 private:
  struct ResumedChunk {
    std::uint64_t end = 0;
    std::vector<std::vector<std::size_t>> groups;  // the variants of each batch
  };

  std::shared_ptr<TrialChunk> create_chunk(std::size_t device_index);
  void restore_groups(TrialChunk& chunk, const ResumedChunk& resumed_chunk) const;
  std::size_t choose_group_size(TrialChunk& chunk, std::size_t device_index) const;

  std::span<const BatchSizer> sizers_;
  std::size_t baseline_index_;
  std::vector<std::size_t> variant_order_;  // within each chunk
  std::vector<TrialSet> missing_trials_;    // per variant
  std::uint64_t total_trial_count_ = 0;     // trials missing from at least one variant
  std::uint64_t max_chunk_size_ = kTrialIndexLimit;
  std::vector<std::size_t> worker_devices_;
  std::map<std::uint64_t, ResumedChunk> resumed_chunks_;  // by first trial

  std::mutex mutex_;
  std::uint64_t next_trial_ = 0;  // lower trials are already assigned to chunks
  std::uint64_t unassigned_trial_count_ = 0;
  std::list<std::shared_ptr<TrialChunk>> open_chunks_;  // chunks with unassigned variants
};

}  // namespace learnsim
