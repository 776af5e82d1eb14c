// Runs simulations so that they can be saved while under way, and resumes them. A snapshot is the
// state of one simulation (snapshot_store.h), and a tally holds the snapshots of its run.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "host/base/workers.h"
#include "host/execution/batch_sizer.h"
#include "host/execution/runner.h"

namespace learnsim {

// All methods are thread-safe.
class SnapshotCollector {
 public:
  // Removes the snapshots of `tally` that cannot be resumed while running `requested_trials` (one
  // set per variant) on `devices`, whose sizers are `sizers`. The others then satisfy the
  // preconditions of BatchScheduler.
  void discard_unusable_snapshots(Tally& tally, std::span<const TrialSet> requested_trials,
                                  std::span<const Device> devices,
                                  std::span<const BatchSizer> sizers);

  // Returns the records of `variants`, which have one family. Continues from the tally's snapshot
  // of this batch if there is a valid one.
  std::vector<Records> simulate(Tally& tally, std::span<const std::size_t> variants,
                                TrialRange trials, const Device& device, Progress& progress,
                                const SnapshotPolicy& policy);

  // Makes each running simulation that its policy selects store a snapshot, and waits for them,
  // calling `poll` meanwhile. One that is later than `timeout_seconds` still stores its snapshot.
  // Returns whether any was selected.
  bool capture_snapshots(double timeout_seconds, const Poll& poll);

  // Returns the notes for the user that no earlier call has returned.
  std::vector<std::string> take_notes();

 private:
  class Session;

  void add_note(const std::string& note);

  std::mutex mutex_;
  std::condition_variable session_responded_;
  std::list<Session*> sessions_;  // those that have called Snapshotter::restore()
  std::set<std::string> all_notes_;
  std::vector<std::string> new_notes_;
};

}  // namespace learnsim
