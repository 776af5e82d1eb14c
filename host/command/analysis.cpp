// The commands that print a table or a figure of stored results.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "host/base/errors.h"
#include "host/command/commands.h"
#include "host/io/read_results.h"
#include "host/report/table_markup.h"
#include "host/results/estimates.h"
#include "host/study/model_figures.h"

namespace learnsim::cli {

int execute_table(const TableArguments& arguments) {
  fmt::print("{}", format_estimate_table(
                       read_results(arguments.directory), arguments.request,
                       arguments.format == "latex" ? TableFormat::kLatex : TableFormat::kMarkdown));
  return kExitSuccess;
}

int execute_plot(const PlotArguments& arguments) {
  const std::vector<Figure> figures =
      make_figures(read_results(arguments.directory), arguments.request);
  if (figures.empty()) throw InputError("these results have no figures");
  const std::string name = arguments.figure_name.value_or(figures.front().name);
  const auto figure = std::ranges::find(figures, name, &Figure::name);
  if (figure == figures.end()) {
    std::vector<std::string_view> names;
    names.reserve(figures.size());
    for (const Figure& other : figures) names.emplace_back(other.name);
    throw InputError(describe_unknown_name("figure", name, std::move(names)));
  }
  fmt::print("{}", to_svg(*figure));
  fmt::print(stderr, "{}\n", figure->caption);
  return kExitSuccess;
}

}  // namespace learnsim::cli
