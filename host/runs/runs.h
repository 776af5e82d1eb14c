// The operations that the front ends (CLI, MPI and Python) perform on output directories: run,
// resume, merge and redraw. Invalid input throws InputError and changes nothing. A disk or device
// failure throws MachineError.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/message.h"
#include "host/runs/checkpoint.h"
#include "host/runs/shard.h"
#include "host/study/study.h"

namespace learnsim {

struct Destination {
  std::optional<std::filesystem::path> directory = {};  // default: a new directory in results/
  bool force = false;
};

inline constexpr double kDefaultCheckpointSeconds = 30;

struct RunOptions {
  std::optional<Destination> out = {};  // if unset, nothing is written
  bool resume = false;
  Shard shard = {};
  double checkpoint_seconds = kDefaultCheckpointSeconds;

  // The callbacks below apply only with `out`, and run on the caller's thread.

  // Formats a hint on how to resume the run in the given output directory after a failure.
  std::function<ErrorMessage(const std::filesystem::path&)> format_resume_hint =
      [](const std::filesystem::path& directory) {
        return format_message("{}, {}",
                              {Option{"resume", true}, Option{"out", directory.string()}});
      };
  // Called after each progress callback. Calling `save_checkpoint` writes a checkpoint immediately.
  std::function<void(const Poll& save_checkpoint)> on_poll = {};
  // Called before large results are written. From then on the process can exit without losing
  // trials.
  std::function<void(const std::filesystem::path& output_directory,
                     const std::filesystem::path& checkpoint_directory)>
      on_trials_stored = {};
  // Called when the progress of unfinished trials is discarded, or cannot be stored.
  WarningCallback on_note = {};
};

struct RunOutcome {
  Tally tally;  // the accumulated statistics of the study's finished trials
  bool interrupted = false;
  // Unset if the run was interrupted before it completed any new trials, or if it was interrupted
  // with its trials in a checkpoint and its results too large to write promptly.
  std::optional<Results> results = {};
  // The output directory to resume from. Empty if no checkpoint was stored.
  std::filesystem::path directory = {};
  // The directory with the results. Equals `directory`, unless partial results would replace
  // another run's.
  std::filesystem::path results_directory = {};
};

// If `on_progress` throws Interrupted, stores and returns the completed trials, and stores the
// state of long trials that are under way. On any other exception, stores what the tally holds and
// rethrows.
RunOutcome run_study(const Study& study, Runner& runner, const RunOptions& options,
                     const ProgressCallback& on_progress = {});

struct StoredResults {
  Results results;
  std::filesystem::path directory;
};

struct MergeOptions {
  Destination out = {};
  bool partial = false;  // whether shards may be missing or unfinished
  // Only overrides that do not affect the trials are allowed, such as the dataset's directory.
  std::vector<Override> overrides = {};
  DatasetCache dataset_cache = DatasetCache();
};

StoredResults merge_runs(std::span<const std::filesystem::path> directories,
                         const MergeOptions& options, const Poll& poll = {});

// Regenerates the figures and the report. If the checkpoint has more trials than the tables, as
// after the process was killed, also rewrites the tables.
Results redraw_report(const std::filesystem::path& directory,
                      DatasetCache dataset_cache = DatasetCache(), const Poll& poll = {});

// Recomputes and overwrites the results from the checkpoint in `directory`.
Results rebuild_results(const std::filesystem::path& directory,
                        DatasetCache dataset_cache = DatasetCache(), const Poll& poll = {});

// Writes in-memory results and, optionally, the output of serialize_checkpoint(). Returns the
// output directory.
std::filesystem::path save_results(const Results& results, const Destination& out,
                                   std::string_view checkpoint = {});

}  // namespace learnsim
