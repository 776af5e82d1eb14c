#include "host/report/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "host/base/format.h"
#include "host/report/estimate_table.h"
#include "host/results/extrapolations.h"
#include "host/results/variant_selection.h"
#include "host/study/model_registry.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxReportVariantCount = 50;
constexpr std::size_t kMaxHtmlCellLength = 160;

constexpr std::string_view kStyleSheet = R"(
body { max-width: 56rem; margin: 2.5rem auto; padding: 0 1.25rem; color: #222; background: #fff;
       font: 15px/1.5 Helvetica, Arial, "Liberation Sans", sans-serif; overflow-wrap: break-word; }
h1 { margin: 0 0 .5rem; font-size: 1.7rem; line-height: 1.25; }
h2 { margin: 2.25rem 0 .6rem; font-size: 1.15rem; }
h3 { margin: 1.2rem 0 0; font-size: .95rem; }
small { display: block; color: #555; }
.scroll { margin: .6rem 0; overflow-x: auto; }
table:has(th:nth-child(5)) { min-width: 100%; }
table { min-width: 50%; border-collapse: collapse; font-size: .875rem; }
th, td { padding: .3rem .6rem; text-align: left; vertical-align: top; }
th { border-bottom: 1px solid #222; vertical-align: bottom; }
td { border-bottom: 1px solid #e4e4e4; }
td:first-child { max-width: 15rem; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
td.number, .verdict { white-space: nowrap; }
tr:has(+ .reason) td { border-bottom: 0; padding-bottom: 0; }
.reason td { padding-top: 0; }
.reason, .note, figcaption, dt { color: #555; font-size: .85rem; }
.verdict { padding: .1rem .5rem; border-radius: .25rem; background: #eee; font-weight: bold; }
.agrees { background: #d9f1e8; color: #00543d; }
.disagrees { background: #fbe0d0; color: #8a3000; }
.inconclusive { background: #fcf0cf; color: #654600; }
.status { padding: .4rem .75rem; border-left: .25rem solid #654600; background: #fcf0cf; }
figure { margin: 1rem 0 2rem; break-inside: avoid; }
figure svg { display: block; width: 100%; height: auto; }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(12rem, 1fr)); gap: .5rem 1rem; }
dd { margin: 0; }
pre { padding: .75rem; overflow-x: auto; background: #f6f6f6; font-size: .8rem; }
)";

using DefinitionList = std::vector<std::pair<std::string, std::string>>;

std::string escape_cell_text(std::string_view text) {
  return escape_markup(sanitize_line(text, kMaxHtmlCellLength));
}

std::string render_cell(std::string_view tag, const TextColumn& column, std::string_view html) {
  return fmt::format("<{0}{1}>{2}</{0}>", tag, column.is_numeric ? R"( class="number")" : "", html);
}

std::string render_row_cells(std::span<const TextColumn> columns, std::size_t row) {
  std::string html;
  for (const TextColumn& column : columns) {
    std::string text = escape_cell_text(column.cells[row]);
    if (!column.details.empty() && !column.details[row].empty()) {
      text += fmt::format("<small>{}</small>", escape_cell_text(column.details[row]));
    }
    html += render_cell("td", column, text);
  }
  return html;
}

std::string render_table_with_rows(const std::vector<TextColumn>& columns, std::string_view rows) {
  std::string headings;
  for (const TextColumn& column : columns)
    headings += render_cell("th", column, escape_cell_text(column.heading));
  return fmt::format(
      "<div "
      "class=\"scroll\"><table>\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>\n",
      headings, rows);
}

// Returns an empty string unless there is at least one row, and a column besides the first.
std::string render_table(const std::vector<TextColumn>& columns) {
  if (columns.size() < 2 || columns.front().cells.empty()) return {};
  std::string rows;
  for (std::size_t row = 0; row < columns.front().cells.size(); ++row) {
    rows += fmt::format("<tr>{}</tr>\n", render_row_cells(columns, row));
  }
  return render_table_with_rows(columns, rows);
}

std::string render_definition_list(const DefinitionList& definitions) {
  std::string html;
  for (const auto& [name, value] : definitions) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", escape_cell_text(name),
                        escape_cell_text(value));
  }
  return html.empty() ? html : fmt::format("<dl>\n{}</dl>\n", html);
}

std::string render_note(std::string_view text) {
  return text.empty() ? "" : fmt::format("<p class=\"note\">{}</p>\n", escape_markup(text));
}

std::string render_section(std::string_view heading, std::string_view body,
                           std::string_view note_text = {}) {
  return body.empty() ? ""
                      : fmt::format("<h2>{}</h2>\n{}{}", heading, render_note(note_text), body);
}

// A blank line in `text` starts a new paragraph.
std::string render_paragraphs(std::string_view text) {
  std::string html;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find("\n\n"), text.size());
    html += fmt::format("<p>{}</p>\n", escape_markup(text.substr(0, end)));
    text.remove_prefix(std::min(text.find_first_not_of('\n', end), text.size()));
  }
  return html;
}

std::string render_verdict_table(const VariantSelection& selection) {
  const std::vector<TextColumn> columns = make_verdict_columns(selection);
  std::string rows;
  for (std::size_t row = 0; const VariantResults* variant : selection.variants) {
    rows += fmt::format("<tr>{0}<td><span class=\"verdict {1}\">{1}</span></td></tr>\n",
                        render_row_cells(std::span(columns).first(columns.size() - 1), row++),
                        to_text(variant->verdict.outcome));
    rows += fmt::format("<tr class=\"reason\"><td colspan=\"{}\">{}</td></tr>\n", columns.size(),
                        escape_markup(variant->verdict.reason));
  }
  return render_table_with_rows(columns, rows);
}

// Returns a column of variant names, then one column for each key that occurs in `table_member` of
// any selected variant.
std::vector<TextColumn> make_key_columns(const VariantSelection& selection,
                                         Table VariantResults::* table_member,
                                         std::string (*format_value)(const Value&)) {
  const std::vector<std::string> blank_cells(selection.variants.size(), kMissingValueText);
  std::vector<TextColumn> columns = {{"variant", false, blank_cells}};
  for (std::size_t row = 0; row < selection.variants.size(); ++row) {
    columns.front().cells[row] = selection.variants[row]->name;
    for (const auto& [key, value] :
         flatten_phase_settings(selection.variants[row]->*table_member)) {
      auto column = std::ranges::find(columns, key, &TextColumn::heading);
      if (column == columns.end()) column = columns.insert(column, {key, true, blank_cells});
      column->cells[row] = format_value(value);
    }
  }
  return columns;
}

std::vector<TextColumn> transpose_columns(const std::vector<TextColumn>& columns) {
  std::vector<TextColumn> result = {{"key", false}};
  for (const std::string& name : columns.front().cells) result.push_back({name});
  for (const TextColumn& column : std::span(columns).subspan(1)) {
    std::vector<std::string> row = column.cells;
    row.insert(row.begin(), column.heading);
    add_row(result, std::move(row));
  }
  return result;
}

// Renders the keys whose value is the same for all variants as a list, and the others as a table.
std::string render_shared_and_varying_keys(const std::vector<TextColumn>& columns) {
  DefinitionList shared_keys;
  std::vector<TextColumn> varying_columns = {columns.front()};
  for (const TextColumn& column : std::span(columns).subspan(1)) {
    if (std::ranges::count(column.cells, column.cells.front()) == std::ssize(column.cells)) {
      shared_keys.emplace_back(column.heading, column.cells.front());
    } else {
      varying_columns.push_back(column);
    }
  }
  constexpr std::size_t kMaxKeyColumnCount = 7;
  constexpr std::size_t kMaxVariantColumnCount = 10;  // larger: variant names can wrap, keys cannot
  const bool should_transpose = varying_columns.size() > kMaxKeyColumnCount &&
                                columns.front().cells.size() <= kMaxVariantColumnCount;
  return render_definition_list(shared_keys) +
         render_table(should_transpose ? transpose_columns(varying_columns) : varying_columns);
}

std::string format_constant(const Value& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr ? format_number(*number, 6) : to_text(value);
}

std::string render_figures(std::span<const RenderedFigure> rendered_figures) {
  std::string html;
  for (int number = 0; const RenderedFigure& figure : rendered_figures) {
    html += fmt::format(
        "<figure>\n{}<figcaption><b>Figure {}.</b> {} ({})</figcaption>\n</figure>\n", figure.svg,
        ++number, escape_markup(figure.caption), escape_markup(figure.file_name));
  }
  return html;
}

std::string render_measure_tables(const MeasureTables& measures) {
  std::string html;
  for (const auto& [title, columns] : measures.tables) {
    html += fmt::format("<h3>{}</h3>\n{}", escape_markup(title), render_table(columns));
  }
  for (const std::string& text : measures.notes) html += render_note(text);
  return html;
}

// Compares each variant's last record with the baseline's last record.
std::string tabulate_final_comparisons(const ModelType& type, const VariantSelection& selection,
                                       const VariantResults& baseline) {
  std::vector<TextColumn> columns = {
      {"variant", false}, {"metric", false}, {"step"},         {"baseline step"}, {"baseline mean"},
      {"variant mean"},   {"difference"},    {"95% interval"}, {"theory"},        {"diverged"}};
  for (const VariantResults* variant : selection.variants) {
    for (const Comparison& comparison : variant->comparisons) {
      if (!comparison.is_final || type.is_detail_metric(comparison.metric)) continue;
      add_row(columns,
              {variant->name, comparison.metric, format_count(get_last_record(*variant).step),
               comparison.step ? kMissingValueText : format_count(get_last_record(baseline).step),
               format_number(comparison.baseline_mean), format_number(comparison.variant_mean),
               format_number(comparison.difference.mean), format_interval(comparison.interval),
               format_number(comparison.theory),
               comparison.difference.diverged_count > 0
                   ? format_count(comparison.difference.diverged_count)
                   : kMissingValueText});
    }
  }
  drop_blank_columns(columns);
  return render_table(columns);
}

std::string describe_comparisons(const Results& results) {
  const std::string text =
      fmt::format("Against “{}”, paired by trial, with 95% intervals. ", results.compare_to);
  if (!results.user_model) {
    return text +
           "A positive difference means that the variant does better: where less is better, "
           "it is the baseline’s value less the variant’s.";
  }
  const UserModel& user_model = *results.user_model;
  std::string signs = "A difference is the baseline’s value less the variant’s.";
  if (!user_model.higher_is_better.empty()) {
    signs += fmt::format(" It is the reverse for {}, where more is better.",
                         fmt::join(user_model.higher_is_better, ", "));
  }
  if (!user_model.lower_is_better.empty()) {
    signs += fmt::format(" Less is better for {}.", fmt::join(user_model.lower_is_better, ", "));
  }
  return text + signs;
}

std::string render_source_text(std::string_view text) {
  std::string html;
  for (const auto line : text | std::views::split('\n'))
    html += escape_markup(std::string_view(line)) + '\n';
  return html.empty() ? html : fmt::format("<pre>{}</pre>\n", html);
}

std::string render_provenance(const Results& results) {
  DefinitionList definitions = {{"learnsim", results.version},
                                {"device", results.device},
                                {"threads", std::to_string(results.thread_count)},
                                {"trials", format_trial_counts(results)},
                                {"seed", std::to_string(results.seed)},
                                {"simulation time", format_number(results.seconds) + " s"}};
  for (const auto& [name, text] : results.library_versions)
    definitions.emplace_back(name, to_text(text));
  if (results.seconds > 0) {
    definitions.emplace_back("trial-steps a second",
                             format_number(results.trial_steps / results.seconds, 3));
  }
  std::vector<TextColumn> hashes = {{"data file", false}, {"SHA-256", false}};
  for (const auto& [file_name, hash] : results.data_hashes)
    add_row(hashes, {file_name, to_text(hash)});
  return render_definition_list(definitions) + render_table(hashes);
}

}  // namespace

std::string render_report_html(const Results& results,
                               std::span<const RenderedFigure> rendered_figures) {
  const ModelType& type = get_model_type(results.model);
  const VariantSelection selection = select_variants(results, kMaxReportVariantCount);
  std::string body;
  for (const std::string& text : make_run_notes(results)) {
    body += fmt::format("<p class=\"status\">{}</p>\n", escape_markup(text));
  }
  body += render_paragraphs(results.description);
  if (has_analysis(results)) {
    const EstimateTable table =
        make_estimate_table(results, {.max_row_count = kMaxReportVariantCount});
    body +=
        render_section(results.selection.keys.empty() ? "Steps to the threshold" : "Best values",
                       render_table(table.columns), table.caption);
  }
  if (!selection.note.empty())
    body += render_note(selection.note + " The data files have every one.");
  if (selection.has_theory) body += render_section("Verdicts", render_verdict_table(selection));
  if (!selection.has_theory)
    body += render_section("At the last step", render_table(make_verdict_columns(selection)));
  const auto limits = tabulate_extrapolations(results, kMaxReportVariantCount);
  body += render_section("Infinite size", render_table(limits.columns), limits.title);
  body += render_section(
      "Measures", render_measure_tables(type.tabulate_measures(selection)),
      "Each is the mean over the trials, with its 95% interval. Times are in steps.");
  body += render_section("Figures", render_figures(rendered_figures));
  std::string final_comparisons =
      tabulate_final_comparisons(type, selection, get_baseline(results));
  const std::string differences = render_measure_tables(type.tabulate_differences(selection));
  if (!final_comparisons.empty() && !differences.empty())
    final_comparisons.insert(0, "<h3>At the last step</h3>\n");
  body +=
      render_section("Comparisons", differences + final_comparisons, describe_comparisons(results));
  body += render_section("Constants of the theory",
                         render_shared_and_varying_keys(make_key_columns(
                             selection, &VariantResults::constants, format_constant)));
  body += render_section("Settings", render_shared_and_varying_keys(make_key_columns(
                                         selection, &VariantResults::settings, to_text)));
  if (results.user_model) {
    body += render_section("Source", render_source_text(results.user_model->source_text),
                           results.user_model->name);
  }
  body += render_section("Provenance", render_provenance(results));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en-GB">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}</body>
</html>
)",
                     escape_markup(results.title.empty() ? "learnsim results" : results.title),
                     kStyleSheet, body);
}

}  // namespace learnsim
