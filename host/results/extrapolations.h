// The limits of the variants whose theory is asymptotic in a size. They are computed from the
// curves and the settings alone, so stored results need not hold them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/results/results.h"
#include "host/results/variant_selection.h"
#include "host/statistics/extrapolation.h"

namespace learnsim {

inline constexpr std::string_view kAsymptoticInKey = "asymptotic_in";
inline constexpr std::string_view kStepsScaleKey = "steps_scale_with_size";
inline constexpr std::string_view kAlphaKey = "alpha";

struct VariantSize {
  std::string parameter;  // without the prefix `parameters.`
  double size;
  bool scales_steps;  // whether the time is alpha = step / size

  double get_steps_per_time() const { return scales_steps ? size : 1; }
  std::string_view get_time_name() const { return scales_steps ? kAlphaKey : "step"; }
};

// Returns nothing unless the variant's theory is asymptotic.
std::optional<VariantSize> find_variant_size(const VariantResults& variant);

// Of two or more variants that differ only in their size, and in the steps that they run and
// record. It points into the Results.
struct Extrapolation {
  std::string name;                   // the variants' name, without those keys
  std::vector<std::size_t> variants;  // indices, in ascending order of size
  std::vector<double> sizes;          // of those variants
  VariantSize largest;
  LimitCurve limit;

  // The last judged point of `metric`, or else its last. Returns null if there is none.
  const LimitPoint* find_headline_point(std::string_view metric) const;
};

std::vector<Extrapolation> extrapolate_sizes(const Results& results);

// Gives each variant of an Extrapolation its verdict. Any other variant with an asymptotic theory
// cannot disagree, since its bias is unknown.
void apply_asymptotic_verdicts(Results& results);

// A row for each of the first `max_row_count` extrapolations. The table has no columns if there are
// none.
MeasureTables::TitledTable tabulate_extrapolations(const Results& results,
                                                   std::size_t max_row_count);

// The entry `extrapolations` of summary.json.
List describe_extrapolations(const Results& results);

}  // namespace learnsim
