// The metrics in the results of a custom model, and the table of their final values.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/results/variant_selection.h"

namespace learnsim {

// A scalar metric, or the elements of an array.
struct MetricGroup {
  std::string name;
  std::vector<std::string> elements;

  bool is_array() const { return elements.front() != name; }
};

// The group of the main metric comes first, and the others are in the order of the last record.
std::vector<MetricGroup> list_metric_groups(std::span<const VariantResults* const> variants);

// Returns null if `variant` does not have `metric`.
const CurvePoint* find_final_point(const VariantResults& variant, std::string_view metric);

// Returns no table if the main metric is the only one.
MeasureTables tabulate_final_metrics(const VariantSelection& selection);

}  // namespace learnsim
