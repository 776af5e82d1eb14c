// Runs trials across MPI ranks. Each rank simulates on worker threads while its main thread
// communicates with the other ranks, so that no device waits for a message.
#pragma once

#include <exception>
#include <functional>
#include <vector>

#include "host/command/commands.h"
#include "host/execution/local_runner.h"
#include "host/mpi/communicator.h"

namespace learnsim::mpi {

// Returns the exception that body() throws, or null.
std::exception_ptr capture_exception(const std::function<void()>& body);

// Collective. Returns the failure of the lowest rank that has one, with that rank's name in the
// message, or null.
std::exception_ptr broadcast_first_failure(const Communicator& world,
                                           const std::exception_ptr& local_failure);

// The constructor and run() are collective: every rank must call them in the same order.
class MpiRunner {
 public:
  MpiRunner(Communicator& world, const Ensemble& ensemble, const cli::RunArguments& arguments);

  struct Result {
    Tally tally;  // on rank 0, the accumulated statistics of all ranks' finished trials
    std::exception_ptr failure;
  };
  // Runs `missing_trials`, which is indexed by variant. The progress callback may throw on any rank
  // to stop all ranks. Only rank 0 has a checkpointer; it saves `previous_tally` merged with the
  // new trials. The snapshots of `previous_tally` move to the ranks that continue them, and return
  // in the result. Rank 0's snapshot policy applies to all ranks together.
  Result run(const std::vector<TrialSet>& missing_trials, const RunHooks& hooks,
             Tally& previous_tally);

  int get_thread_count() const { return local_runner_.get_thread_count(); }

 private:
  MpiRunner(Communicator& world, const Ensemble& ensemble, const std::vector<Device>& devices,
            double timeout_seconds);

  Result run_with_heartbeats(const std::vector<TrialSet>& missing_trials, const RunHooks& hooks,
                             Tally& previous_tally);
  struct Assignment {
    std::vector<TrialSet> trials;  // by variant
    Tally tally;                   // has only the snapshots of those trials
  };
  Assignment distribute_work(const std::vector<TrialSet>& missing_trials,
                             Tally& previous_tally) const;
  SnapshotPolicy share_snapshot_policy(const SnapshotPolicy& root_policy) const;
  Tally reduce_tallies(Tally local_tally) const;

  Communicator& world_;
  const Ensemble& ensemble_;
  LocalRunner local_runner_;
  std::vector<int> weights_;  // each rank's relative throughput: its GPU count or CPU thread count
  double timeout_seconds_;
};

}  // namespace learnsim::mpi
