// Parses the command line, and maps each exception type to an exit status.
#include "host/command/program.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>
#include <new>

#include "host/base/errors.h"
#include "host/base/shell.h"
#include "host/command/commands.h"
#include "host/command/terminal.h"
#include "host/study/study.h"

namespace learnsim::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  learnsim run adaptive-perturbation
  learnsim run adaptive-perturbation --set outputs=30 --trials 100000 --out wide
  learnsim run my_model.py --trials 1e5 --set parameters.eta=1e-4
  learnsim presets fixed-rate > mine.toml && learnsim run mine.toml
  learnsim run mine.toml --trials 1000000 --out long --resume

Exit status: 0 success, 1 --check found a disagreement, 2 invalid input,
3 device, disk or network failure, 130 interrupted.)";

void add_set_option(CLI::App& command, std::vector<Override>& overrides, const std::string& help) {
  const auto add_overrides = [&overrides](const std::vector<std::string>& assignments) {
    for (const std::string& assignment : assignments) {
      const std::size_t equals_offset = assignment.find('=');
      if (equals_offset == std::string::npos) {
        throw InputError(
            fmt::format("--set {}: write KEY=VALUE, as in --set sigma=0.1", assignment));
      }
      overrides.push_back(
          {"--set", assignment.substr(0, equals_offset), assignment.substr(equals_offset + 1)});
    }
  };
  command.add_option_function<std::vector<std::string>>("--set", add_overrides, help)
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void add_experiment_options(CLI::App& command, ExperimentOptions& options) {
  command
      .add_option("EXPERIMENT", options.name_or_path,
                  "A preset's name, a TOML file, or a custom model's .py file")
      ->required();
  add_set_option(command, options.overrides,
                 "Override a key in every variant; `learnsim keys` lists them");
}

// Adds the option --KEY VALUE as shorthand for --set KEY=VALUE, with the same validation.
void add_key_option(CLI::App& command, ExperimentOptions& options, const std::string& key,
                    const std::string& placeholder, const std::string& help) {
  const auto add_override = [&options, key](const std::string& text) {
    options.overrides.push_back({"--" + key, key, text});
  };
  command.add_option_function<std::string>("--" + key, add_override, help)->type_name(placeholder);
}

void add_device_options(CLI::App& command, DeviceOptions& options) {
  command
      .add_option("--device", options.device,
                  "Where to run; auto selects the GPUs if there are any")
      ->transform(CLI::IsMember({"auto", "cpu", "cuda"}, CLI::ignore_case).description(""))
      ->type_name("auto|cpu|cuda");
  command.add_option("--threads", options.thread_count, "CPU threads (default: every core)")
      ->check(CLI::Range(1, kMaxThreadCount).description(""))
      ->type_name("N");
}

void add_output_options(CLI::App& command, OutputOptions& options) {
  command
      .add_option("--out", options.output_directory,
                  "Output directory (default: a new one under results/)")
      ->type_name("DIR");
  command.add_flag("--force", options.force, "Replace earlier results in that directory");
  command.add_flag("--check", options.check_verdicts,
                   "Exit with 1 if a variant disagrees with theory");
}

void add_run_options(CLI::App& command, RunArguments& arguments) {
  add_experiment_options(command, arguments.experiment);
  add_key_option(command, arguments.experiment, "trials", "N", "Trials of each variant");
  add_key_option(command, arguments.experiment, "seed", "S", "Seed of the random number generator");
  add_device_options(command, arguments.device);
  add_output_options(command, arguments.output);
  command.add_flag("--resume", arguments.resume,
                   "Continue the run in --out, if there is one; more --trials extend it");
  command
      .add_option_function<std::string>(
          "--shard", [&arguments](const std::string& text) { arguments.shard = parse_shard(text); },
          "Run the I-th of N parts of the trials, for `learnsim merge`")
      ->type_name("I/N");
  const auto set_checkpoint_interval = [&arguments](double seconds) {
    if (seconds >= 0.001 && seconds <= 86400) {
      arguments.checkpoint_seconds = seconds;
      return;
    }
    throw InputError(
        fmt::format("--checkpoint-every {}: give from 0.001 to 86400 seconds", seconds));
  };
  command
      .add_option_function<double>(
          "--checkpoint-every", set_checkpoint_interval,
          fmt::format("Seconds between checkpoints (default: {})", kDefaultCheckpointSeconds))
      ->type_name("S");
  command.footer(kExamples);
}

void add_merge_options(CLI::App& command, MergeArguments& arguments) {
  command.add_option("DIR", arguments.directories, "The shards' directories")->required();
  add_output_options(command, arguments.output);
  command.add_flag("--partial", arguments.allow_partial, "Allow missing and unfinished shards");
  add_set_option(command, arguments.overrides, "Override the title or the dataset's path");
}

void add_variant_option(CLI::App& command, std::vector<std::string>& patterns) {
  command
      .add_option("--variant", patterns,
                  "Show only the variants with this name or part of one, such as hidden=100")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void add_table_options(CLI::App& command, TableArguments& arguments) {
  TableRequest& request = arguments.request;
  command.add_option("DIR", arguments.directory, "A directory of results")->required();
  command.add_option("--format", arguments.format, "The markup (default: markdown)")
      ->transform(CLI::IsMember({"markdown", "latex"}, CLI::ignore_case).description(""))
      ->type_name("markdown|latex");
  command.add_option("--metric", request.metrics, "A column: a metric or a measure")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_variant_option(command, request.variant_patterns);
  command.add_option("--step", request.step, "The step of the metrics (default: the last)")
      ->type_name("N");
  command.add_flag("--paired", request.is_paired, "Show the differences from the baseline");
  command.add_flag("--all", request.shows_all_candidates,
                   "Show every value of a selected key, not only the best");
}

void add_plot_options(CLI::App& command, PlotArguments& arguments) {
  command.add_option("DIR", arguments.directory, "A directory of results")->required();
  command.add_option("FIGURE", arguments.figure_name, "The figure's name (default: the first)");
  command.add_option("--metric", arguments.request.metric, "Draw this metric or measure")
      ->type_name("NAME");
  add_variant_option(command, arguments.request.variant_patterns);
  command.add_flag_callback(
      "--no-diagnostics", [&arguments] { arguments.request.has_diagnostics = false; },
      "Leave out the residuals and the notes, for a paper");
}

[[noreturn]] void throw_argument_error(const CLI::ParseError& error) {
  throw InputError(fmt::format("{}; see --help", error.what()));
}

int dispatch_command(int argc, char** argv, const Launcher& launcher) {
  CLI::App app("Monte Carlo ensembles of learning, checked against exact theory.", "learnsim");
  app.set_version_flag("--version", fmt::format("learnsim {}", get_version()));
  app.require_subcommand(0, 1);

  ExperimentOptions experiment;
  DeviceOptions device;
  RunArguments run_arguments;
  run_arguments.command_line.assign(argv, argv + argc);
  MergeArguments merge_arguments;
  TableArguments table_arguments;
  PlotArguments plot_arguments;
  std::optional<std::string> name;
  double seconds = 0.5;
  bool rebuild = false;
  int status = kExitSuccess;
  const auto add_command = [&](const char* command, const char* help, std::function<int()> action) {
    return app.add_subcommand(command, help)->callback([&status, action = std::move(action)] {
      status = action();
    });
  };

  CLI::App* command = add_command("run", "Simulate an experiment and write a report",
                                  [&] { return execute_run(run_arguments, launcher); });
  add_run_options(*command, run_arguments);

  command = add_command("merge", "Merge the shards of an ensemble",
                        [&] { return execute_merge(merge_arguments); });
  add_merge_options(*command, merge_arguments);

  command = add_command("report", "Regenerate the report from stored results",
                        [&] { return execute_report(*name, rebuild); });
  command->add_option("DIR", name, "A directory of results")->required();
  command->add_flag("--rebuild", rebuild, "Also regenerate the tables from the checkpoint");

  command = add_command("table", "Print a table of stored results in Markdown or LaTeX",
                        [&] { return execute_table(table_arguments); });
  add_table_options(*command, table_arguments);

  command = add_command("plot", "Print a figure of stored results as SVG",
                        [&] { return execute_plot(plot_arguments); });
  add_plot_options(*command, plot_arguments);

  command = add_command("theory", "Print the exact curves as CSV, with no simulation",
                        [&] { return execute_theory(experiment); });
  add_experiment_options(*command, experiment);

  add_command("presets", "List the built-in experiments, or print one to edit", [&] {
    return execute_presets(name);
  })->add_option("NAME", name, "The preset to print");
  add_command("data", "List the built-in datasets, or download and verify one", [&] {
    return execute_data(name);
  })->add_option("NAME", name, "A built-in name, or the path of a dataset");
  add_command("keys", "Describe every key of an experiment", execute_keys);
  add_command("devices", "Show the CPU and the GPUs", execute_devices);
  add_command("selftest", "Check every device against another, and against the theory",
              execute_selftest);

  command =
      add_command("bench", "Measure throughput", [&] { return execute_bench(device, seconds); });
  add_device_options(*command, device);
  command->add_option("--seconds", seconds, "About how long each measurement takes (default: 0.5)")
      ->check(CLI::Range(0.001, 60.0).description(""))
      ->type_name("S");
  app.footer(kExamples);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_request) {
    return app.exit(help_request);
  } catch (const CLI::ParseError& error) {
    throw_argument_error(error);
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kExitInputError;
  }
  if (std::fflush(stdout) != 0) throw MachineError("cannot write to standard output");
  return status;
}

int report_error(const char* message, int status) {
  disable_exit_deadline();
  std::fprintf(stderr, "learnsim: %s\n", message);
  return status;
}

}  // namespace

int run_program(int argc, char** argv, const Launcher& launcher) {
  try {
    return dispatch_command(argc, argv, launcher);
  } catch (const InputError& error) {
    return report_error(format_for_command_line(error.get_message(), argv[0]).c_str(),
                        kExitInputError);
  } catch (const Interrupted&) {
    return report_error("interrupted; no results were written", kExitInterrupted);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory", kExitMachineError);
  } catch (const std::exception& error) {
    return report_error(error.what(), kExitMachineError);
  }
}

int run_program(int argc, char** argv) { return run_program(argc, argv, {}); }

RunArguments parse_run_arguments(int argc, char** argv) {
  RunArguments arguments;
  CLI::App app;
  add_run_options(*app.require_subcommand(1)->add_subcommand("run"), arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    throw_argument_error(error);
  }
  return arguments;
}

}  // namespace learnsim::cli
