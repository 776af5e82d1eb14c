// Reads the part of the results that is stored in summary.json.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host/io/json_fields.h"
#include "host/io/result_tables.h"
#include "host/results/results.h"

namespace learnsim {

// The contents of summary.json, including the counts and checksums that validate the other files.
struct StoredSummary {
  Results results;                      // with no curves, comparisons, saved trials or long lists
  std::vector<double> quantile_errors;  // indexed by variant
  std::vector<std::size_t> saved_trial_counts;
  // Both are empty for release 0.1, which also stored no swept values or phases.
  std::optional<TableFingerprint> curves_fingerprint;
  std::optional<TableFingerprint> comparisons_fingerprint;
  std::vector<std::string> file_names;
  std::shared_ptr<UserModel> user_model;  // that of `results`, without the text of its files
};

// `root` is the parsed summary.json. Throws InputError if a field is missing or invalid.
StoredSummary read_summary(const JsonField& root);

}  // namespace learnsim
