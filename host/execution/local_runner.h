// Runs trials in batches on this process's devices, and accumulates their records in a tally (the
// statistics of finished trials; see tally.h).
#pragma once

#include <atomic>
#include <vector>

#include "host/base/workers.h"
#include "host/execution/batch_sizer.h"
#include "host/execution/device.h"
#include "host/execution/runner.h"
#include "host/execution/snapshot_collector.h"
#include "kernels/cuda/resource_cache.h"

namespace learnsim {

// Each device takes a batch whenever it is idle. The first failure on any device stops all devices.
class LocalRunner final : public Runner {
 public:
  // Accepts only tallies of `ensemble`. Each GPU is probed (its kernels' results are checked
  // against the CPU's) before its first batch.
  LocalRunner(const Ensemble& ensemble, std::vector<Device> devices);
  // Returns the GPUs' cached memory to the driver.
  ~LocalRunner() override;

  void run(TrialRange trials, Tally& tally, const RunHooks& hooks) override;
  // Runs one set of trials per variant. All of them must be missing from `tally`.
  void run(std::vector<TrialSet> requested_trials, Tally& tally, const RunHooks& hooks);
  void capture_snapshots() override { capture_snapshots(kStopCaptureTimeoutSeconds, {}); }
  // See SnapshotCollector. Any thread may call this.
  void capture_snapshots(double timeout_seconds, const Poll& poll) {
    snapshot_collector_.capture_snapshots(timeout_seconds, poll);
  }
  int get_thread_count() const override;

 private:
  void prepare(const Poll& poll);

  const Ensemble& ensemble_;
  std::vector<Device> devices_;
  std::vector<gpu::UploadCache> upload_caches_;  // per device
  std::vector<BatchSizer> sizers_;               // per device; empty until prepare()
  SnapshotCollector snapshot_collector_;
  std::atomic<bool> has_unsaved_work_ =
      false;  // whether a batch has finished since the last checkpoint
};

}  // namespace learnsim
