// Bindings for Results, which is immutable, so any number of threads may read one instance.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "host/io/read_results.h"
#include "host/io/result_files.h"
#include "host/io/result_tables.h"
#include "host/io/stored_arrays.h"
#include "host/io/summary_json.h"
#include "host/python/bindings.h"
#include "host/report/table_markup.h"
#include "host/report/terminal_table.h"
#include "host/runs/runs.h"
#include "host/study/model_figures.h"

namespace learnsim::python {
namespace {

namespace fs = std::filesystem;

template <auto kCompute>
auto compute_and_convert(const Results& results) {
  return to_python(call_without_gil([&] { return kCompute(results); }));
}

std::string get_summary_text(const Results& results) { return format_summary_json(results, {}); }

std::string get_report_text(const Results& results) { return render_report_html(results); }

nb::bytes get_trials_archive(const Results& results) {
  return to_bytes(call_without_gil([&] { return serialize_trials_npz(results); }));
}

nb::str format_markup_table(const Results& results, bool is_latex, std::vector<std::string> metrics,
                            std::vector<std::string> variant_patterns,
                            std::optional<std::int64_t> step, bool is_paired,
                            bool shows_all_candidates) {
  const TableRequest request = {std::move(metrics), std::move(variant_patterns), step, is_paired,
                                shows_all_candidates};
  return to_python(call_without_gil([&] {
    return format_estimate_table(results, request,
                                 is_latex ? TableFormat::kLatex : TableFormat::kMarkdown);
  }));
}

nb::list get_figure_dicts(const Results& results, std::vector<std::string> variant_patterns,
                          std::string metric, bool has_diagnostics) {
  const FigureRequest request = {std::move(variant_patterns), std::move(metric), has_diagnostics};
  nb::list figure_dicts;
  for (const Figure& figure : call_without_gil([&] { return make_figures(results, request); })) {
    figure_dicts.append(figure_to_dict(figure));
  }
  return figure_dicts;
}

nb::dict get_pickle_state(const Results& results) {
  nb::dict files;
  make_data_files(results, [&](const std::string& name, std::string_view content) {
    files[to_python(name)] = to_bytes(content);
  });
  return files;
}

void set_pickle_state(Results& storage, const nb::dict& files) {
  new (&storage) Results(read_results([&](const std::string& name) -> std::optional<std::string> {
    if (!files.contains(name)) return std::nullopt;
    return std::string(to_string_view(nb::cast<nb::bytes>(files[to_python(name)])));
  }));
}

fs::path save_to_directory(const Results& results, const std::optional<fs::path>& directory,
                           bool force, const nb::bytes& checkpoint) {
  const std::string_view bytes = to_string_view(checkpoint);
  return call_without_gil([&] { return save_results(results, {directory, force}, bytes); });
}

}  // namespace

void bind_results(nb::module_& module) {
  nb::class_<Results>(module, "Results")
      .def_ro("partial", &Results::is_partial)
      .def("get_curves", compute_and_convert<make_curves_table>)
      .def("get_comparisons", compute_and_convert<make_comparisons_table>)
      .def("get_measures", compute_and_convert<make_measures_table>)
      .def("get_best", compute_and_convert<make_best_table>)
      .def("format_markup_table", format_markup_table, nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg())
      .def("to_summary_json", compute_and_convert<get_summary_text>)
      .def("format_table", compute_and_convert<format_summary_table>)
      .def("to_html", compute_and_convert<get_report_text>)
      .def("to_trials_npz", get_trials_archive)
      .def("get_figures", get_figure_dicts)
      .def("save", save_to_directory, nb::arg().none(), nb::arg(), nb::arg())
      .def("__getstate__", get_pickle_state)
      .def("__setstate__", set_pickle_state);
  module.def("load", [](const fs::path& directory) {
    return call_without_gil([&] { return read_results(directory); });
  });
}

}  // namespace learnsim::python
