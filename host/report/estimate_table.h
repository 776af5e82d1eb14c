// A table with a row for each variant, whose cells are estimates with 95% intervals. `learnsim
// table` prints it, and the terminal and the report show it for a threshold or a selection.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/results/variant_selection.h"

namespace learnsim {

struct TableRequest {
  // Metrics or measures. By default they are the selected quantity and the threshold's measures, or
  // else the main metric.
  std::vector<std::string> metrics = {};
  std::vector<std::string> variant_patterns = {};  // see filter_variants(); empty for all
  std::optional<std::int64_t> step = {};           // of the metrics; by default the last
  bool is_paired = false;                          // shows the differences from the baseline
  bool shows_all_candidates = false;               // rather than only the best of each group
  std::size_t max_row_count = SIZE_MAX;
};

// A numeric column contains only numbers in the notation of format_estimate(), and footnote marks.
// The other columns, the headings and the caption may contain a user's text.
struct EstimateTable {
  std::vector<TextColumn> columns;
  std::string caption;
};

// Throws InputError if `request` names something that `results` lack.
EstimateTable make_estimate_table(const Results& results, const TableRequest& request);

// Whether the run had a threshold or a selection.
bool has_analysis(const Results& results);

}  // namespace learnsim
