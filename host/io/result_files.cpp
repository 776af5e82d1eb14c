#include "host/io/result_files.h"

#include <utility>

#include "host/io/result_tables.h"
#include "host/io/stored_arrays.h"
#include "host/io/summary_json.h"
#include "host/io/table_csv.h"
#include "host/report/html.h"
#include "host/study/model_figures.h"

namespace learnsim {
namespace {

std::vector<RenderedFigure> render_svg_figures(const Results& results, const Poll& poll = {}) {
  std::vector<RenderedFigure> rendered_figures;
  for (const Figure& figure : make_figures(results)) {
    if (poll) poll();
    rendered_figures.push_back({figure.name + ".svg", to_svg(figure), figure.caption});
  }
  return rendered_figures;
}

void make_files(const Results& results, bool with_report, const FileSink& sink,
                std::vector<std::string> file_names, const Poll& poll) {
  const auto add_file = [&](const std::string& name, std::string_view content) {
    file_names.push_back(name);
    sink(name, content);
  };
  add_file(kCurvesFile, to_csv(make_curves_table(results), poll));
  add_file(kComparisonsFile, to_csv(make_comparisons_table(results), poll));
  if (const DataTable measures = make_measures_table(results); count_rows(measures) > 0) {
    add_file(kMeasuresFile, to_csv(measures, poll));
  }
  if (!results.selection.keys.empty()) add_file(kBestFile, to_csv(make_best_table(results), poll));
  if (!results.experiment_toml.empty()) add_file(kExperimentFile, results.experiment_toml);
  if (const std::string trials = serialize_trials_npz(results); !trials.empty())
    add_file(kTrialsFile, trials);
  if (const LongListStore lists(results); !lists.empty())
    add_file(kSettingsFile, lists.serialize_npz());
  if (const UserModel* user_model = results.user_model.get()) {
    if (!user_model->source_text.empty()) add_file(kSourceFile, user_model->source_text);
    if (!user_model->programs_json.empty()) add_file(kProgramsFile, user_model->programs_json);
  }
  if (with_report) {
    const std::vector<RenderedFigure> rendered_figures = render_svg_figures(results, poll);
    for (const RenderedFigure& rendered_figure : rendered_figures)
      add_file(rendered_figure.file_name, rendered_figure.svg);
    add_file(kReportFile, render_report_html(results, rendered_figures));
  }
  file_names.emplace_back(kSummaryFile);
  sink(kSummaryFile, format_summary_json(results, file_names));
}

}  // namespace

void make_result_files(const Results& results, const FileSink& sink,
                       std::vector<std::string> file_names, const Poll& poll) {
  make_files(results, /*with_report=*/true, sink, std::move(file_names), poll);
}

void make_data_files(const Results& results, const FileSink& sink) {
  make_files(results, /*with_report=*/false, sink, {}, {});
}

std::string render_report_html(const Results& results) {
  return render_report_html(results, render_svg_figures(results));
}

}  // namespace learnsim
