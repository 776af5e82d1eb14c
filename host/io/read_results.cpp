#include "host/io/read_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <system_error>
#include <utility>

#include "host/base/errors.h"
#include "host/io/legacy_v0_1.h"
#include "host/io/read_summary.h"
#include "host/io/read_tables.h"
#include "host/io/result_files.h"
#include "host/io/result_tables.h"
#include "host/io/stored_arrays.h"
#include "host/io/summary_json.h"
#include "host/io/value_json.h"
#include "host/results/variant_selection.h"
#include "host/study/model_registry.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

// Fills in the fields of each CurvePoint that curves.csv does not store.
void fill_derived_curve_fields(VariantResults& variant, double quantile_error, bool is_legacy) {
  for (CurvePoint& point : variant.curve) {
    Summary& summary = point.summary;
    summary.missing_count =
        std::max(variant.trial_count, summary.trial_count) - summary.trial_count;
    if (is_legacy && !std::isfinite(summary.mean)) {
      summary.diverged_count = std::min(variant.diverged_count, summary.trial_count);
    }
    summary.quantile_error = quantile_error;
    point.is_judged = !std::isnan(point.theory) &&
                      std::ranges::binary_search(variant.verdict.judged_steps, point.step);
  }
}

// Results with format_version 1 or 2 compare a variant's last record with the baseline's only if
// both variants end at the same step.
void mark_final_comparisons(Results& results) {
  const VariantResults& baseline = get_baseline(results);
  for (VariantResults& variant : results.variants) {
    if (get_last_record(variant).step != get_last_record(baseline).step) continue;
    for (Comparison& comparison : variant.comparisons) {
      comparison.is_final = comparison.step == get_last_record(baseline).step;
    }
  }
}

// Without a checksum, a file truncated within its last number would otherwise appear complete.
void require_final_newline(std::string_view csv) {
  if (csv.ends_with('\n') || csv.ends_with('\r')) return;
  throw InputError("its last line has no line break, so it may be truncated");
}

class ResultsReader {
 public:
  ResultsReader(const FileSource& source, fs::path directory)
      : source_(source), directory_(std::move(directory)) {}

  Results read() {
    read_summary_file();
    if (is_listed(kSettingsFile)) read_long_lists();
    if (stored_.user_model) read_model_files();
    // The results do not depend on this file, so it may be missing.
    if (is_listed(kExperimentFile))
      results_.experiment_toml = source_(kExperimentFile).value_or("");
    read_curves();
    read_comparisons();
    if (results_.has_legacy_format) mark_final_comparisons(results_);
    if (std::ranges::any_of(results_.variants,
                            [](const auto& variant) { return !variant.measures.empty(); })) {
      const std::string csv = load_file(kMeasuresFile);
      run_with_file_context(kMeasuresFile, [&] { check_measures_csv(csv, results_); });
    }
    if (std::ranges::max(stored_.saved_trial_counts) > 0) read_trials();
    return std::move(results_);
  }

 private:
  std::string get_file_path(const char* file) const { return (directory_ / file).string(); }

  bool is_listed(const char* file) const { return std::ranges::contains(stored_.file_names, file); }

  std::string load_file(const char* file) const {
    std::optional<std::string> content = source_(file);
    if (content) return std::move(*content);
    const ErrorMessage hint =
        std::string_view(file) == kSummaryFile
            ? format_message("name a directory that {} wrote", {Command{"run"}})
            : "restore the file that the run wrote";
    throw InputError(format_message("{} is missing; {}", {get_file_path(file), hint}));
  }

  void run_with_file_context(const char* file, const std::function<void()>& callback) const {
    try {
      callback();
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}; restore the file that the run wrote, or run it again",
                                   get_file_path(file), error.what()));
    }
  }

  void read_summary_file() {
    const std::string json = load_file(kSummaryFile);
    Value parsed;
    const JsonField root(parsed);
    std::int64_t format_version = 0;
    run_with_file_context(kSummaryFile, [&] {
      parsed = value_from_json(json);
      root["program"].require(root["program"].as_string() == kProgramName, kProgramName);
      format_version = root["format_version"].as_integer();
      root["format_version"].require(format_version >= 1, "at least 1");
    });
    if (format_version > kLatestSummaryFormat) {
      throw InputError(
          fmt::format("{} has format_version {}, and this learnsim reads up to {}; install a "
                      "newer learnsim",
                      get_file_path(kSummaryFile), format_version, kLatestSummaryFormat));
    }
    run_with_file_context(kSummaryFile, [&] { stored_ = read_summary(root); });
  }

  // The results do not depend on these files, so they may be missing.
  void read_model_files() {
    if (is_listed(kSourceFile)) stored_.user_model->source_text = source_(kSourceFile).value_or("");
    if (is_listed(kProgramsFile))
      stored_.user_model->programs_json = source_(kProgramsFile).value_or("");
  }

  // Loads the long numeric lists of the settings, which are stored in settings.npz.
  void read_long_lists() {
    const std::string bytes = load_file(kSettingsFile);
    run_with_file_context(kSettingsFile, [&] {
      const LongListStore lists = LongListStore::from_npz(bytes);
      for (VariantResults& variant : results_.variants) {
        for (auto& setting : variant.settings) lists.resolve_references(setting.second);
        for (Value& value : variant.swept_values) lists.resolve_references(value);
      }
    });
  }

  void read_curves() {
    const std::string csv = load_file(kCurvesFile);
    const std::optional<TableFingerprint>& fingerprint = stored_.curves_fingerprint;
    run_with_file_context(kCurvesFile, [&] {
      const auto swept_cells = read_curves_csv(csv, results_);
      for (std::size_t i = 0; i < results_.variants.size(); ++i) {
        VariantResults& variant = results_.variants[i];
        fill_derived_curve_fields(variant, stored_.quantile_errors[i], results_.has_legacy_format);
        if (!fingerprint)
          variant.swept_values = derive_swept_values(variant, results_.swept_keys, swept_cells[i]);
      }
      if (fingerprint) check_table(compute_curves_fingerprint(results_), *fingerprint);
    });
    if (fingerprint) return;
    if (get_model_type(results_.model).has_phases())
      run_with_file_context(kSummaryFile, [&] { derive_all_phases(); });
    run_with_file_context(kCurvesFile, [&] {
      require_final_newline(csv);
      check_curves_complete(results_);
    });
  }

  void derive_all_phases() {
    for (std::size_t i = 0; VariantResults& variant : results_.variants) {
      const Value settings = variant.settings;
      variant.phases =
          derive_phases(variant, JsonField(settings, fmt::format("variants[{}].settings", i++)));
    }
  }

  void read_comparisons() {
    const std::string csv = load_file(kComparisonsFile);
    run_with_file_context(kComparisonsFile, [&] {
      read_comparisons_csv(csv, results_);
      if (const std::optional<TableFingerprint>& fingerprint = stored_.comparisons_fingerprint) {
        check_table(compute_comparisons_fingerprint(results_), *fingerprint);
      } else {
        require_final_newline(csv);
        check_comparisons_complete(results_);
      }
    });
  }

  void read_trials() {
    const std::string bytes = load_file(kTrialsFile);
    run_with_file_context(kTrialsFile, [&] {
      read_trials_npz(bytes, results_);
      const auto get_saved_count = [](const VariantResults& variant) {
        return variant.saved_trials.size();
      };
      if (std::ranges::equal(results_.variants, stored_.saved_trial_counts, {}, get_saved_count))
        return;
      throw InputError(
          fmt::format("its trial counts differ from saved_trials in {}", kSummaryFile));
    });
  }

  const FileSource& source_;
  fs::path directory_;
  StoredSummary stored_;
  Results& results_ = stored_.results;
};

std::optional<std::string> read_file_if_exists(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) {
    return std::nullopt;
  }
  if (!error) {
    std::string content(size, '\0');
    errno = EIO;  // reported if the file has shrunk, which does not set errno
    if (std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content))) {
      return content;
    }
    error = {errno, std::generic_category()};
  }
  const std::string message = fmt::format("cannot read {}: {}", path.string(), error.message());
  if (error == std::errc::io_error) throw MachineError(message);
  throw InputError(message);
}

}  // namespace

Results read_results(const FileSource& source, const fs::path& directory) {
  return ResultsReader(source, directory).read();
}

Results read_results(const fs::path& directory) {
  return read_results(
      [&](const std::string& name) { return read_file_if_exists(directory / name); }, directory);
}

}  // namespace learnsim
