// Derives the fields that release 0.1 did not store in summary.json. Each function throws
// InputError if the stored data is invalid.
#pragma once

#include <span>
#include <string>

#include "host/io/json_fields.h"
#include "host/results/results.h"

namespace learnsim {

// `cells` is the text in the columns of curves.csv that are named by `keys`, the settings that a
// parameter sweep varies.
List derive_swept_values(const VariantResults& variant, std::span<const std::string> keys,
                         std::span<const std::string> cells);

// Derives a variant's phases from its `settings` and from the per-class metrics in its curve.
std::vector<PhaseOutline> derive_phases(const VariantResults& variant, const JsonField& settings);

// Release 0.1 stored no row counts, so these detect truncation by checking each variant's final
// rows.
void check_curves_complete(const Results& results);
void check_comparisons_complete(const Results& results);

}  // namespace learnsim
