// The interface for running trials and accumulating them in a tally (the statistics of finished
// trials; see tally.h), locally or over MPI.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>

#include "host/execution/tally.h"

namespace learnsim {

// Called on the caller's thread about ten times a second. Both arguments are in units of trials ×
// steps, and count only the work that was missing at the start of the run. It may throw to stop the
// run.
using ProgressCallback = std::function<void(double trial_steps_done, double total_trial_steps)>;

// Schedules the checkpoints of a run, across any number of calls to a Runner.
class Checkpointer {
 public:
  using SaveCallback = std::function<void(const Tally&)>;

  // The interval grows beyond `interval_seconds` so that saving takes at most `max_time_fraction`
  // of the elapsed time. While most of the work is in snapshots, the fraction is at least a
  // quarter, since saving blocks only a worker that finishes its batch.
  explicit Checkpointer(SaveCallback save, double interval_seconds = 30,
                        double max_time_fraction = 0.015);

  bool is_due() const {
    return std::chrono::duration<double>(Clock::now() - last_save_time_).count() >= delay_seconds_;
  }
  // Saves immediately and starts the next interval.
  void save(const Tally& tally);

 private:
  using Clock = std::chrono::steady_clock;

  SaveCallback save_;
  double interval_seconds_;
  double max_time_fraction_;
  double delay_seconds_;
  std::optional<double> saved_trial_steps_;  // of the finished trials, at the last save
  Clock::time_point last_save_time_ = Clock::now();
};

// Which running batches store their state in the tally when a checkpoint is taken or the run stops.
struct SnapshotPolicy {
  std::size_t max_byte_count = 0;  // for all states together; 0 stores none
  double min_age_seconds = 0;      // a batch that started more recently is cheaper to run again
};

// The environment variable that sets SnapshotPolicy::max_byte_count, in megabytes.
inline constexpr const char* kSnapshotLimitVariable = "LEARNSIM_MAX_STATE_MB";

// Throws InputError if kSnapshotLimitVariable is invalid.
SnapshotPolicy choose_snapshot_policy(double checkpoint_seconds, int thread_count);

// How long running batches may take to reach a step at which they can store their state.
inline constexpr double kCheckpointCaptureTimeoutSeconds = 10;
inline constexpr double kStopCaptureTimeoutSeconds = 1;

// The work of `requested_trials` (one set per variant), less what the tally's snapshots hold of it.
double count_remaining_trial_steps(const Tally& tally, std::span<const TrialSet> requested_trials);

struct RunHooks {
  ProgressCallback on_progress = {};
  // Called on the caller's thread when a checkpoint is due and there is unsaved work, with updates
  // of the tally blocked. It may throw to stop the run. The caller must save the final checkpoint.
  Checkpointer* checkpointer = nullptr;
  SnapshotPolicy snapshot_policy = {};
  // Called on the caller's thread, when stored progress is discarded or cannot be stored.
  WarningCallback on_note = {};
};

class Runner {
 public:
  virtual ~Runner() = default;

  // Runs those of `trials` that are missing from `tally`, and adds them and the elapsed time to it.
  // If it throws, `tally` still holds every batch that had finished. If on_progress throws
  // Interrupted, it also holds the current snapshots of the others.
  virtual void run(TrialRange trials, Tally& tally, const RunHooks& hooks) = 0;

  // Brings the snapshots in run()'s tally up to date. Call it from within on_progress.
  virtual void capture_snapshots() {}

  // The number of threads that this process may use.
  virtual int get_thread_count() const = 0;
};

}  // namespace learnsim
