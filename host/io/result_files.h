// Generates the files that a run writes. docs/results.md describes them.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/workers.h"
#include "host/config/experiment_toml.h"
#include "host/results/results.h"

namespace learnsim {

inline constexpr const char* kCurvesFile = "curves.csv";
inline constexpr const char* kComparisonsFile = "comparisons.csv";
inline constexpr const char* kMeasuresFile = "measures.csv";
inline constexpr const char* kBestFile = "best.csv";
inline constexpr const char* kTrialsFile = "trials.npz";
inline constexpr const char* kSettingsFile = "settings.npz";
inline constexpr const char* kExperimentFile = "experiment.toml";
inline constexpr const char* kProgramsFile = "model_ir.json";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kSummaryFile = "summary.json";
inline constexpr std::array kAlwaysWrittenFiles = {kCurvesFile, kComparisonsFile, kReportFile,
                                                   kSummaryFile};

using FileSink = std::function<void(const std::string& name, std::string_view content)>;

// Calls `sink` once per file. The last is summary.json, which lists `file_names` (the files that
// the run has already written) followed by all of these. `poll` is called periodically, and may
// throw to cancel.
void make_result_files(const Results& results, const FileSink& sink,
                       std::vector<std::string> file_names = {}, const Poll& poll = {});

// Like make_result_files(), without the figures and the report. These files suffice for
// read_results().
void make_data_files(const Results& results, const FileSink& sink);

// The HTML report, with its figures embedded.
std::string render_report_html(const Results& results);

}  // namespace learnsim
