// The commands that print an experiment's theory, presets, datasets or keys.
#include <fmt/format.h>

#include <algorithm>

#include "host/command/commands.h"
#include "host/command/terminal.h"
#include "host/config/key_docs.h"
#include "host/config/presets.h"
#include "host/io/table_csv.h"
#include "host/study/study.h"

namespace learnsim::cli {

DownloadProgress make_download_callback() {
  auto progress_line = std::make_shared<std::optional<ProgressLine>>();
  return [progress_line, current_file = std::string()](std::string_view file, std::uint64_t done,
                                                       std::uint64_t total) mutable {
    if (file != current_file) {
      current_file = file;
      progress_line->reset();
      fmt::print(stderr, "downloading {}\n", file);
      progress_line->emplace("bytes");
    }
    (*progress_line)->update(static_cast<double>(done), static_cast<double>(total));
  };
}

void print_note(const std::string& note) { fmt::print(stderr, "note: {}\n", note); }

Experiment load_experiment(const ExperimentOptions& options) {
  return load_experiment(options.name_or_path, options.overrides, get_schemas(), {check_interrupt});
}

Study build_study(Experiment experiment) {
  Study study(std::move(experiment), DatasetCache(make_download_callback(), check_interrupt),
              check_interrupt);
  for (const std::string& note : study.get_experiment().notes) print_note(note);
  return study;
}

int execute_theory(const ExperimentOptions& experiment) {
  Experiment loaded_experiment = load_experiment(experiment);
  require_theory(loaded_experiment);
  fmt::print("{}", to_csv(build_study(std::move(loaded_experiment)).make_theory_table()));
  return kExitSuccess;
}

int execute_presets(const std::optional<std::string>& name) {
  if (name) {
    fmt::print("{}", get_preset(*name).text);
    return kExitSuccess;
  }
  std::size_t width = 0;
  for (const Preset& preset : learnsim::get_presets()) width = std::max(width, preset.name.size());
  for (const Preset& preset : learnsim::get_presets()) {
    fmt::print("{:{}}  {}\n", preset.name, width, get_preset_title(preset));
  }
  return kExitSuccess;
}

int execute_data(const std::optional<std::string>& name) {
  if (!name) {
    for (const BuiltinDatasetInfo& builtin : list_builtin_datasets()) {
      fmt::print("{}\n  {}\n  {}\n", builtin.name, builtin.credit,
                 builtin.path
                     ? "in " + builtin.path->string()
                     : fmt::format("not installed; `learnsim data {}` downloads it", builtin.name));
    }
    return kExitSuccess;
  }
  install_interrupt_handlers();
  const Dataset dataset = load_dataset(*name, make_download_callback(), check_interrupt);
  fmt::print("{}: {} training and {} test {}, {} classes, in {}\n", dataset.name,
             dataset.train.example_count, dataset.test.example_count,
             dataset.row_count > 1
                 ? fmt::format("images of {}×{} pixels", dataset.row_count, dataset.column_count)
                 : fmt::format("examples of {} features", dataset.column_count),
             dataset.classes.size(), dataset.path.string());
  return kExitSuccess;
}

int execute_keys() {
  fmt::print("# Keys\n\n`learnsim keys` prints this page.\n\n{}",
             format_key_reference(get_schemas()));
  return kExitSuccess;
}

}  // namespace learnsim::cli
