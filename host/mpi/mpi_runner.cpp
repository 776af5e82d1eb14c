#include "host/mpi/mpi_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <new>
#include <set>
#include <stop_token>
#include <thread>
#include <utility>

#include "host/base/errors.h"
#include "host/execution/snapshot_store.h"
#include "host/execution/tally_encoding.h"
#include "host/mpi/partition.h"
#include "host/mpi/placement.h"

namespace learnsim::mpi {
namespace {

constexpr std::chrono::milliseconds kHeartbeatInterval(50);

// Returns how long rank 0 waits for an unresponsive rank whose failure the launcher has not
// detected.
double compute_timeout_seconds(double checkpoint_seconds) {
  return 20 * std::max(checkpoint_seconds, 1.0);
}

// Indices into the array that the ranks sum with an all-reduce at each heartbeat (one iteration of
// the polling loop in run_with_heartbeats()).
enum HeartbeatField {
  kTrialSteps,
  kRunningRanks,
  kFailedRanks,
  kCheckpointDue,
  kRanksWithNotes,
  kHeartbeatFieldCount
};

// The first byte of a serialized exception identifies its type.
constexpr char kInputErrorTag = 'i';
constexpr char kMachineErrorTag = 'm';

// Returns an empty string if `failure` is null or is Interrupted.
std::string serialize_exception(const std::exception_ptr& failure, const Communicator& world) {
  const auto format_error = [&](char kind, const char* what) {
    return fmt::format("{}{}: {}", kind, world.get_rank_name(), what);
  };
  try {
    if (failure) std::rethrow_exception(failure);
    return "";
  } catch (const Interrupted&) {
    return "";
  } catch (const InputError& error) {
    return format_error(kInputErrorTag, error.what());
  } catch (const std::bad_alloc&) {
    return format_error(kMachineErrorTag, "out of memory");
  } catch (const std::exception& error) {
    return format_error(kMachineErrorTag, error.what());
  }
}

// Runs this rank's trials on a background thread, and adds them to its own tally (the accumulated
// statistics of finished trials).
class BackgroundRun {
 public:
  BackgroundRun(LocalRunner& runner, Tally tally, std::vector<TrialSet> requested_trials,
                SnapshotPolicy policy)
      : tally_(std::move(tally)),
        requested_trials_(requested_trials),
        total_trial_steps_(count_remaining_trial_steps(tally_, requested_trials)) {
    thread_ = std::jthread([this, &runner, policy, trials = std::move(requested_trials)](
                               const std::stop_token& stop_token) {
      const ProgressCallback on_progress = [&](double done, double /*total*/) {
        finished_trial_steps_ = done;
        if (stop_token.stop_requested()) throw Interrupted();
      };
      const WarningCallback on_note = [&](const std::string& note) {
        const std::lock_guard lock(note_mutex_);
        notes_.insert(note);
      };
      completion_promise_.set_value(capture_exception([&] {
        runner.run(trials, tally_, {on_progress, nullptr, policy, on_note});
        finished_trial_steps_ = total_trial_steps_;
      }));
    });
  }

  bool is_running() const { return completion_future_.valid(); }
  // Waits for at most kHeartbeatInterval. Returns the run's exception if it failed during this
  // call.
  std::exception_ptr poll_failure() {
    if (is_running() &&
        completion_future_.wait_for(kHeartbeatInterval) == std::future_status::ready)
      return completion_future_.get();
    return nullptr;
  }
  void request_stop() { thread_.request_stop(); }
  double get_finished_trial_steps() const { return finished_trial_steps_; }

  // Returns a note that is not among `reported_notes`, or an empty string.
  std::string find_new_note(const std::set<std::string>& reported_notes) {
    const std::lock_guard lock(note_mutex_);
    for (const std::string& note : notes_) {
      if (!reported_notes.contains(note)) return note;
    }
    return "";
  }

  Tally copy_tally() {
    Tally copy(tally_.get_ensemble());
    tally_.run_exclusively([&] {
      // This tally lacks the trials of earlier runs, so it cannot tell when the baseline's records
      // are no longer needed.
      tally_.get_snapshots().extract_if([&](const Snapshot& snapshot) {
        for (std::size_t index = 0; index < requested_trials_.size(); ++index) {
          if (requested_trials_[index].overlaps(snapshot.trials) &&
              !tally_.get_completed_trials(index).contains(snapshot.trials)) {
            return false;
          }
        }
        return true;
      });
      copy.merge(tally_);
    });
    return copy;
  }
  Tally take_tally() { return std::move(tally_); }

 private:
  Tally tally_;
  std::vector<TrialSet> requested_trials_;  // by variant
  double total_trial_steps_;
  std::atomic<double> finished_trial_steps_ = 0;
  std::mutex note_mutex_;
  std::set<std::string> notes_;
  std::promise<std::exception_ptr> completion_promise_;
  std::future<std::exception_ptr> completion_future_ = completion_promise_.get_future();
  std::jthread thread_;
};

}  // namespace

std::exception_ptr capture_exception(const std::function<void()>& body) {
  try {
    body();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

std::exception_ptr broadcast_first_failure(const Communicator& world,
                                           const std::exception_ptr& local_failure) {
  std::string message = serialize_exception(local_failure, world);
  const int rank = world.find_first_rank(!message.empty());
  if (rank == world.get_size()) return nullptr;
  world.broadcast(message, rank);
  return message.front() == kInputErrorTag
             ? std::make_exception_ptr(InputError(message.substr(1)))
             : std::make_exception_ptr(MachineError(message.substr(1)));
}

MpiRunner::MpiRunner(Communicator& world, const Ensemble& ensemble,
                     const cli::RunArguments& arguments)
    : MpiRunner(world, ensemble, choose_rank_devices(world, arguments.device),
                compute_timeout_seconds(arguments.checkpoint_seconds)) {}

MpiRunner::MpiRunner(Communicator& world, const Ensemble& ensemble,
                     const std::vector<Device>& devices, double timeout_seconds)
    : world_(world),
      ensemble_(ensemble),
      local_runner_(ensemble, devices),
      weights_(world.all_gather(devices.front().gpu ? static_cast<int>(devices.size())
                                                    : devices.front().thread_count)),
      // Rank 0 times out first, because its error message can name the checkpoint.
      timeout_seconds_(world.get_rank() == 0 ? timeout_seconds : 2 * timeout_seconds) {}

MpiRunner::Result MpiRunner::run(const std::vector<TrialSet>& missing_trials, const RunHooks& hooks,
                                 Tally& previous_tally) {
  try {
    world_.set_timeout(timeout_seconds_);
    Result result = run_with_heartbeats(missing_trials, hooks, previous_tally);
    world_.set_timeout(Communicator::kNoTimeout);
    return result;
  } catch (...) {
    world_.mark_desynchronized();
    throw;
  }
}

// All ranks branch on the same all-reduce result, so they call collectives in the same order.
MpiRunner::Result MpiRunner::run_with_heartbeats(const std::vector<TrialSet>& missing_trials,
                                                 const RunHooks& hooks, Tally& previous_tally) {
  const auto start = std::chrono::steady_clock::now();
  const auto get_elapsed_time = [&] { return std::chrono::steady_clock::now() - start; };
  const double total = count_remaining_trial_steps(previous_tally, missing_trials);
  Assignment assignment = distribute_work(missing_trials, previous_tally);
  BackgroundRun background_run(local_runner_, std::move(assignment.tally),
                               std::move(assignment.trials),
                               share_snapshot_policy(hooks.snapshot_policy));
  std::exception_ptr local_error;
  std::set<std::string> reported_notes;
  std::array<double, kHeartbeatFieldCount> heartbeat = {};
  const Poll report_progress = [&] {
    hooks.on_progress(std::min(heartbeat[kTrialSteps], total), total);
  };
  do {
    if (const std::exception_ptr failure = background_run.poll_failure(); !local_error)
      local_error = failure;
    if (!local_error) local_error = capture_exception(report_progress);
    std::string note = background_run.find_new_note(reported_notes);
    heartbeat[kRanksWithNotes] = note.empty() ? 0 : 1;
    heartbeat[kTrialSteps] = background_run.get_finished_trial_steps();
    heartbeat[kRunningRanks] = background_run.is_running() ? 1 : 0;
    heartbeat[kFailedRanks] = local_error ? 1 : 0;
    heartbeat[kCheckpointDue] = hooks.checkpointer && hooks.checkpointer->is_due() ? 1 : 0;
    world_.all_reduce_sum(heartbeat);
    if (heartbeat[kRanksWithNotes] > 0) {
      world_.broadcast(note, world_.find_first_rank(!note.empty()));
      if (hooks.on_note) hooks.on_note(note);
      reported_notes.insert(std::move(note));
    }
    if (heartbeat[kFailedRanks] > 0) {
      background_run.request_stop();
    } else if (heartbeat[kCheckpointDue] > 0 && heartbeat[kRunningRanks] > 0) {
      local_error = capture_exception([&] {
        local_runner_.capture_snapshots(kCheckpointCaptureTimeoutSeconds, report_progress);
      });
      Tally merged_tally = reduce_tallies(background_run.copy_tally());
      if (!hooks.checkpointer || local_error) continue;
      merged_tally.set_time(get_elapsed_time());
      merged_tally.merge(previous_tally);
      local_error = capture_exception([&] { hooks.checkpointer->save(merged_tally); });
    }
  } while (heartbeat[kRunningRanks] > 0);

  Result result = {reduce_tallies(background_run.take_tally()),
                   broadcast_first_failure(world_, local_error)};
  result.tally.set_time(get_elapsed_time());
  if (!result.failure && heartbeat[kFailedRanks] > 0) {
    result.failure = std::make_exception_ptr(Interrupted());
  }
  return result;
}

auto MpiRunner::distribute_work(const std::vector<TrialSet>& missing_trials,
                                Tally& previous_tally) const -> Assignment {
  SnapshotStore& snapshots = previous_tally.get_snapshots();
  std::vector<TrialRange> ranges;
  for (const Snapshot& snapshot : snapshots.list_snapshots()) {
    if (ranges.empty() || ranges.back().end <= snapshot.trials.first)
      ranges.push_back(snapshot.trials);
  }
  std::string bytes(reinterpret_cast<const char*>(ranges.data()), std::span(ranges).size_bytes());
  world_.broadcast(bytes);
  ranges.resize(bytes.size() / sizeof(TrialRange));
  bytes.copy(reinterpret_cast<char*>(ranges.data()), bytes.size());

  Assignment assignment = {get_rank_trials(missing_trials, weights_, world_.get_rank(), ranges),
                           Tally(ensemble_)};
  if (ranges.empty()) return assignment;
  if (world_.get_rank() != 0) {
    assignment.tally = deserialize_tally(world_.receive(0), ensemble_);
    return assignment;
  }
  for (int rank = 1; rank < world_.get_size(); ++rank) {
    const TrialSet trials = compute_union(get_rank_trials(missing_trials, weights_, rank, ranges));
    Tally message(ensemble_);
    for (Snapshot& snapshot : snapshots.extract_if(
             [&](const Snapshot& candidate) { return trials.contains(candidate.trials); })) {
      message.get_snapshots().add_snapshot(std::move(snapshot));
    }
    world_.send(serialize_tally(message), rank);
  }
  for (Snapshot& snapshot : snapshots.extract_if([](const Snapshot&) { return true; }))
    assignment.tally.get_snapshots().add_snapshot(std::move(snapshot));
  return assignment;
}

// Rank 0 holds every rank's snapshots, so each rank gets an equal part of its limit.
SnapshotPolicy MpiRunner::share_snapshot_policy(const SnapshotPolicy& root_policy) const {
  std::array<double, 2> fields = {};
  if (world_.get_rank() == 0)
    fields = {static_cast<double>(root_policy.max_byte_count), root_policy.min_age_seconds};
  world_.all_reduce_sum(fields);
  return {static_cast<std::size_t>(fields[0] / world_.get_size()), fields[1]};
}

// Reduces to rank 0 along a binomial tree, so no rank receives more than log₂(rank count) tallies.
Tally MpiRunner::reduce_tallies(Tally local_tally) const {
  const int rank = world_.get_rank();
  for (int stride = 1; stride < world_.get_size(); stride *= 2) {
    if ((rank & stride) != 0) {
      world_.send(serialize_tally(local_tally), rank - stride);
      break;
    }
    if (rank + stride < world_.get_size())
      local_tally.merge(deserialize_tally(world_.receive(rank + stride), ensemble_));
  }
  return local_tally;
}

}  // namespace learnsim::mpi
