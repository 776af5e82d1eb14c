#include "host/io/read_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "host/base/errors.h"
#include "host/base/format.h"
#include "host/io/csv.h"
#include "host/io/json_fields.h"
#include "host/io/result_files.h"
#include "host/io/result_tables.h"
#include "host/io/table_layout.h"

namespace learnsim {
namespace {

using Cells = std::span<const std::string>;

std::string quote_cell(std::string_view cell) {
  return fmt::format("\"{}\"", sanitize_line(cell, kMaxQuotationLength));
}

// Reads a row's cells into their fields, from left to right.
class CellReader {
 public:
  explicit CellReader(Cells cells) : cells_(cells) {}

  void operator()(const char*, std::string& text) { text = parse_text_cell(cells_[next_index_++]); }

  void operator()(const char* column, double& number) {
    const std::string& cell = cells_[next_index_++];
    number = kNoValue;
    const char* end = std::to_address(cell.end());
    const auto [parse_end, error] = std::from_chars(cell.data(), end, number);
    if (!cell.empty() && (error != std::errc() || parse_end != end)) {
      throw_invalid_cell(column, "a number such as 0.25, 1e-05 or inf");
    }
  }

  void operator()(const char* column, std::optional<std::int64_t>& step) {
    if (cells_[next_index_].empty()) {
      ++next_index_;
    } else {
      (*this)(column, step.emplace());
    }
  }

  // pandas writes True, and R writes TRUE.
  void operator()(const char* column, bool& flag) {
    const std::string& cell = cells_[next_index_++];
    flag = boost::iequals(cell, "true");
    if (!flag && !boost::iequals(cell, "false")) throw_invalid_cell(column, "true or false");
  }

  // Parses as a double, because pandas writes 50 as 50.0 in a column that has missing values.
  void operator()(const char* column, std::integral auto& count) {
    double number = 0;
    (*this)(column, number);
    const bool is_count = number >= 0 && number <= kMaxStoredCount && number == std::floor(number);
    if (!is_count) throw_invalid_cell(column, "a non-negative integer");
    count = static_cast<std::int64_t>(number);
  }

 private:
  [[noreturn]] void throw_invalid_cell(const char* column, const char* expected) const {
    throw InputError(
        fmt::format("{} is {}, not {}", column, quote_cell(cells_[next_index_ - 1]), expected));
  }

  Cells cells_;
  std::size_t next_index_ = 1;  // after the variant's name
};

template <typename Layout>
std::vector<std::string> get_column_names(const Results& results) {
  std::vector<std::string> names;
  const typename Layout::Row empty_row;
  const auto add = [&](const char* name, const auto&) { names.emplace_back(name); };
  names.emplace_back("variant");
  visit_row<Layout>(results, empty_row, results.compare_to, add);
  if (results.has_interval_columns) names.append_range(Layout::kIntervalColumns);
  names.append_range(results.swept_keys);
  return names;
}

void check_header(Cells cells, const std::vector<std::string>& expected) {
  for (std::size_t i = 0; i < std::min(cells.size(), expected.size()); ++i) {
    if (parse_text_cell(cells[i]) == expected[i]) continue;
    throw InputError(fmt::format("column {} is named {}, not {}{}", i + 1, quote_cell(cells[i]),
                                 quote_cell(expected[i]),
                                 cells.size() == 1 ? " with a comma after it" : ""));
  }
}

class VariantIndex {
 public:
  explicit VariantIndex(const Results& results) {
    for (const VariantResults& variant : results.variants) {
      indices_.emplace(variant.name, indices_.size());
    }
  }

  // Release 0.1 added no apostrophe to a name that began with one.
  std::size_t find_index(const std::string& cell) const {
    auto match = indices_.find(parse_text_cell(cell));
    if (match == indices_.end()) match = indices_.find(cell);
    if (match != indices_.end()) return match->second;
    throw InputError(fmt::format("{} has no variant {}, so the name was changed or is not UTF-8",
                                 kSummaryFile, quote_cell(cell)));
  }

 private:
  std::unordered_map<std::string_view, std::size_t> indices_;
};

// Calls `callback(variant index, row, cells of the swept keys)` for each row.
template <typename Layout, typename Callback>
void read_rows(std::string_view csv, const Results& results, Callback callback) {
  const std::vector<std::string> header = get_column_names<Layout>(results);
  const VariantIndex variants(results);
  bool is_past_header = false;
  std::size_t previous_variant = 0;
  for_each_csv_row(csv, [&](Cells cells) {
    if (!is_past_header) check_header(cells, header);
    if (cells.size() != header.size()) {
      throw InputError(fmt::format("it has {} cells, not {}", cells.size(), header.size()));
    }
    if (!std::exchange(is_past_header, true)) return;
    const std::size_t variant = variants.find_index(cells.front());
    if (variant < std::exchange(previous_variant, variant))
      throw InputError("the rows are out of order");
    typename Layout::Row row;
    std::string baseline;
    CellReader reader(cells);
    visit_row<Layout>(results, row, baseline, reader);
    callback(variant, std::move(row), cells.last(results.swept_keys.size()));
  });
  if (!is_past_header) throw InputError("it is empty");
}

}  // namespace

std::vector<std::vector<std::string>> read_curves_csv(std::string_view csv, Results& results) {
  std::vector<std::vector<std::string>> swept(results.variants.size());
  read_rows<CurveLayout>(csv, results,
                         [&](std::size_t variant, CurvePoint point, Cells swept_cells) {
                           std::vector<CurvePoint>& curve = results.variants[variant].curve;
                           if (curve.empty()) {
                             for (const std::string& cell : swept_cells)
                               swept[variant].push_back(parse_text_cell(cell));
                           } else if (point.step < curve.back().step) {
                             throw InputError("the rows are out of order");
                           }
                           curve.push_back(std::move(point));
                         });
  return swept;
}

void read_comparisons_csv(std::string_view csv, Results& results) {
  read_rows<ComparisonLayout>(csv, results, [&](std::size_t variant, Comparison row, Cells) {
    results.variants[variant].comparisons.push_back(std::move(row));
  });
}

void check_measures_csv(std::string_view csv, const Results& results) {
  Results parsed;
  parsed.has_legacy_format = results.has_legacy_format;
  parsed.variants.resize(results.variants.size());
  read_rows<MeasureLayout>(csv, results, [&](std::size_t variant, Measure measure, Cells) {
    parsed.variants[variant].measures.push_back(std::move(measure));
  });
  check_table(compute_measures_fingerprint(parsed), compute_measures_fingerprint(results));
}

void check_table(const TableFingerprint& actual, const TableFingerprint& expected) {
  if (actual.row_count != expected.row_count) {
    throw InputError(
        fmt::format("it has {} rows but {} records {}, so it is {} or from another run",
                    format_count(actual.row_count), kSummaryFile, format_count(expected.row_count),
                    actual.row_count < expected.row_count ? "truncated" : "edited"));
  }
  if (actual.checksum == expected.checksum) return;
  throw InputError(
      fmt::format("its checksum does not match the one in {}, so it is from another run, or was "
                  "edited, sorted or rounded (as spreadsheets do)",
                  kSummaryFile));
}

}  // namespace learnsim
