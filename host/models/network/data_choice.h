// The network keys that select a dataset, its split and its normalization.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "host/config/key.h"
#include "host/config/settings.h"
#include "host/datasets/dataset.h"
#include "host/datasets/normalization.h"

namespace learnsim {

// The values of those keys. Variants with equal values share one PreparedDataset.
struct DataChoice {
  std::string dataset;
  double validation_share = 0;  // fraction of training images; if 0, the test split is used
  TableOptions table = {};
  std::optional<NormalizationMethod> method = {};            // if unset, chosen from the data
  Normalization configured_normalization = {{}, {}};         // an empty list is fitted to the data
  Normalization configured_target_normalization = {{}, {}};  // likewise, for real targets
  std::set<std::int64_t> scored_labels = {};                 // empty means all labels
  // Whether both splits keep only the classes of `scored_labels`, with equally many examples of
  // each.
  bool balances_classes = false;

  bool has_real_targets() const { return table.target_kind == TargetKind::kReal; }

  auto operator<=>(const DataChoice&) const = default;
};

std::vector<Key> make_data_keys();

// Reads every field except the last two. Unless `has_evaluation`, `evaluate_on` is read only if it
// is specified.
DataChoice read_data_choice(const Settings& settings, bool has_evaluation);

}  // namespace learnsim
