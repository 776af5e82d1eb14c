// The CSV files in memory. docs/results.md describes the columns.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/results/data_table.h"
#include "host/results/results.h"

namespace learnsim {

// A table with no rows still has all its columns. The `step` column of the comparisons holds
// doubles, so that it can be NaN for a measure (a per-trial scalar with no step).
DataTable make_curves_table(const Results& results);
DataTable make_comparisons_table(const Results& results);
DataTable make_measures_table(const Results& results);
DataTable make_best_table(const Results& results);

// Stored in summary.json, so that a reader can verify a table's integrity. It excludes the swept
// keys and the derived intervals, which a reader does not take from the table.
struct TableFingerprint {
  std::size_t row_count = 0;
  std::int64_t checksum = 0;
};

TableFingerprint compute_curves_fingerprint(const Results& results);
TableFingerprint compute_comparisons_fingerprint(const Results& results);
TableFingerprint compute_measures_fingerprint(const Results& results);

}  // namespace learnsim
