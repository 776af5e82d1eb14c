// The subcommands, which program.cpp calls with parsed arguments. Each returns the exit status.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host/command/exit_status.h"
#include "host/config/experiment.h"
#include "host/report/estimate_table.h"
#include "host/runs/runs.h"
#include "host/study/model_figures.h"

namespace learnsim::cli {

struct ExperimentOptions {
  std::string name_or_path;
  std::vector<Override> overrides;
};

struct DeviceOptions {
  std::string device = "auto";
  int thread_count = 0;
};

struct OutputOptions {
  std::optional<std::string> output_directory;
  bool force = false;
  bool check_verdicts = false;  // --check: fail if a simulation disagrees with the theory
};

struct RunArguments {
  ExperimentOptions experiment;
  DeviceOptions device;
  OutputOptions output;
  bool resume = false;
  Shard shard;
  double checkpoint_seconds = kDefaultCheckpointSeconds;
  std::vector<std::string> command_line;  // argv, including the program name
};

struct MergeArguments {
  std::vector<std::string> directories;
  std::vector<Override> overrides;
  OutputOptions output;
  bool allow_partial = false;
};

struct TableArguments {
  std::string directory;
  std::string format = "markdown";
  TableRequest request;
};

struct PlotArguments {
  std::string directory;
  std::optional<std::string> figure_name;
  FigureRequest request;
};

// Selects the Runner that simulates the trials of `execute_run`. The default uses this process's
// devices.
struct Launcher {
  std::function<std::unique_ptr<Runner>(const Study&, const RunArguments&)> make_runner = {};
  std::vector<std::string> command_prefix = {};  // precedes argv in the suggested resume command
};

// Returns a callback that prints download progress to standard error.
DownloadProgress make_download_callback();
// Prints "note: " and `note` to standard error.
void print_note(const std::string& note);
// Loads the experiment, which may execute the source of its model until an interruption.
Experiment load_experiment(const ExperimentOptions& options);
// Builds the Study for `experiment`, which loads its datasets, and prints its notes for the user.
Study build_study(Experiment experiment);

int execute_run(const RunArguments& arguments, const Launcher& launcher);
int execute_merge(const MergeArguments& arguments);
int execute_report(const std::string& directory, bool rebuild);
int execute_table(const TableArguments& arguments);
int execute_plot(const PlotArguments& arguments);
int execute_theory(const ExperimentOptions& experiment);
int execute_presets(const std::optional<std::string>& name);
int execute_data(const std::optional<std::string>& name);
int execute_keys();
int execute_devices();
int execute_selftest();
int execute_bench(const DeviceOptions& device, double seconds);

}  // namespace learnsim::cli
