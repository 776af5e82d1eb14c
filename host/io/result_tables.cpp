#include "host/io/result_tables.h"

#include <fmt/format.h>

#include <unordered_map>
#include <utility>

#include "host/io/table_layout.h"
#include "host/results/variant_subsets.h"

namespace learnsim {
namespace {

// Converts each field type to its column's element type.
double to_column_value(double number) { return number; }
double to_column_value(std::optional<std::int64_t> step) {
  return step ? static_cast<double>(*step) : kNoValue;
}
std::uint8_t to_column_value(bool flag) { return flag ? 1 : 0; }
std::int64_t to_column_value(std::int64_t integer) { return integer; }
std::int64_t to_column_value(std::uint64_t count) { return static_cast<std::int64_t>(count); }

struct ColumnDeclarer {
  DataTable& table;

  void operator()(const char* name, const std::string&) { table.push_back({name, LabelCells()}); }
  void operator()(const char* name, const auto& field) {
    table.push_back({name, std::vector<decltype(to_column_value(field))>()});
  }
};

// Appends cells in row-major order.
class CellAppender {
 public:
  explicit CellAppender(DataTable& table) : table_(table), codes_(table.size()) {}

  void operator()(const char*, const std::string& text) {
    const std::size_t column = advance_column();
    auto& labels = std::get<LabelCells>(table_[column].cells);
    const auto [level, is_new] = codes_[column].try_emplace(text, labels.levels.size());
    if (is_new) labels.levels.push_back(text);
    labels.codes.push_back(level->second);
  }
  void operator()(const char*, const auto& field) {
    std::get<std::vector<decltype(to_column_value(field))>>(table_[advance_column()].cells)
        .push_back(to_column_value(field));
  }

 private:
  std::size_t advance_column() { return std::exchange(column_, (column_ + 1) % table_.size()); }

  DataTable& table_;
  std::vector<std::unordered_map<std::string, std::uint32_t>> codes_;
  std::size_t column_ = 0;
};

template <typename Layout>
DataTable build_table(const Results& results) {
  DataTable table;
  const typename Layout::Row empty_row;
  ColumnDeclarer declarer{table};
  visit_row<Layout>(results, empty_row, results.compare_to, declarer);

  CellAppender appender(table);
  LabelCells variants;
  for (const VariantResults& variant : results.variants) {
    const auto& variant_rows = variant.*Layout::kRows;
    for (const auto& row : variant_rows)
      visit_row<Layout>(results, row, results.compare_to, appender);
    variants.codes.insert(variants.codes.end(), variant_rows.size(), variants.levels.size());
    variants.levels.push_back(variant.name);
  }
  table.insert(table.begin(), {"variant", std::move(variants)});
  return table;
}

template <typename Layout>
void append_interval_columns(const Results& results, DataTable& table) {
  std::vector<NumberCells> columns(Layout::kIntervalColumns.size());
  for (const VariantResults& variant : results.variants) {
    for (std::size_t column = 0; const Interval& interval : Layout::list_intervals(variant)) {
      columns[column++].push_back(interval.low);
      columns[column++].push_back(interval.high);
      if (column == columns.size()) column = 0;
    }
  }
  for (std::size_t column = 0; const char* name : Layout::kIntervalColumns)
    table.push_back({name, std::move(columns[column++])});
}

// The first column of `table` has the names of `variants` as its levels.
void append_swept_columns(const Results& results, const VariantList& variants, DataTable& table) {
  for (std::size_t key = 0; key < results.swept_keys.size(); ++key) {
    List values;
    values.reserve(variants.size());
    for (const VariantResults* variant : variants) values.push_back(variant->swept_values[key]);
    table.push_back(make_column(results.swept_keys[key], values,
                                std::get<LabelCells>(table.front().cells).codes));
  }
}

template <typename Layout>
DataTable build_table_with_swept_keys(const Results& results) {
  DataTable table = build_table<Layout>(results);
  if (results.has_interval_columns) append_interval_columns<Layout>(results, table);
  append_swept_columns(results, list_variants(results), table);
  return table;
}

void visit_best_row(const BestVariant& best, const std::string& quantity, Statistic statistic,
                    auto& visit_cell) {
  const Estimate estimate = find_estimate(*best.variant, quantity, statistic).value_or(Estimate());
  visit_cell("variant", best.variant->name);
  visit_cell("metric", quantity);
  visit_cell("statistic", std::string(statistic == Statistic::kMedian ? "median" : "mean"));
  visit_cell("value", estimate.is_lower_bound ? kNoValue : estimate.value);
  visit_cell("ci_low", estimate.interval.low);
  visit_cell("ci_high", estimate.interval.high);
  visit_cell("trials", best.variant->trial_count);
  visit_cell("censored", estimate.summary.censored_count);
  visit_cell("diverged", best.variant->diverged_count);
  visit_cell("candidates", std::uint64_t{best.candidate_count});
  visit_cell("selection_score", best.score);
  visit_cell("decided", best.is_decided);
  visit_cell("edge", fmt::to_string(fmt::join(best.edges, ", ")));
}

template <typename Layout>
TableFingerprint compute_fingerprint(const Results& results) {
  const DataTable table = build_table<Layout>(results);
  return {count_rows(table), compute_checksum(table)};
}

}  // namespace

DataTable make_curves_table(const Results& results) {
  return build_table_with_swept_keys<CurveLayout>(results);
}
DataTable make_comparisons_table(const Results& results) {
  return build_table_with_swept_keys<ComparisonLayout>(results);
}
DataTable make_measures_table(const Results& results) {
  return build_table_with_swept_keys<MeasureLayout>(results);
}

DataTable make_best_table(const Results& results) {
  const std::vector<BestVariant> best_variants = find_best_variants(results);
  VariantList variants;
  for (const BestVariant& best : best_variants) variants.push_back(best.variant);
  const std::string& quantity = results.selection.quantity;
  const Statistic statistic = choose_statistic(variants, quantity);
  DataTable table;
  ColumnDeclarer declarer{table};
  const VariantResults empty_variant;
  visit_best_row({&empty_variant}, quantity, statistic, declarer);
  CellAppender appender(table);
  for (const BestVariant& best : best_variants) visit_best_row(best, quantity, statistic, appender);
  append_swept_columns(results, variants, table);
  return table;
}

TableFingerprint compute_curves_fingerprint(const Results& results) {
  return compute_fingerprint<CurveLayout>(results);
}
TableFingerprint compute_comparisons_fingerprint(const Results& results) {
  return compute_fingerprint<ComparisonLayout>(results);
}
TableFingerprint compute_measures_fingerprint(const Results& results) {
  return compute_fingerprint<MeasureLayout>(results);
}

}  // namespace learnsim
