// Groups the elements of each array metric, and tabulates the metrics' final values.
#include "host/models/custom/metric_groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>

#include "host/base/format.h"
#include "host/results/estimates.h"

namespace learnsim {

std::vector<MetricGroup> list_metric_groups(std::span<const VariantResults* const> variants) {
  std::vector<MetricGroup> groups;
  std::map<std::pair<std::string_view, bool>, std::size_t> group_indices;
  std::set<std::string_view> metrics;
  for (const VariantResults* variant : variants) {
    for (const CurvePoint& point : get_last_records(*variant)) {
      if (!metrics.insert(point.metric).second) continue;
      const std::string_view name = get_declared_name(point.metric);
      const auto [entry, is_new] =
          group_indices.emplace(std::pair(name, name != point.metric), groups.size());
      if (is_new) groups.push_back({std::string(name), {}});
      groups[entry->second].elements.push_back(point.metric);
    }
  }
  if (const auto& user_model = variants.front()->user_model) {
    std::ranges::stable_partition(groups, [&](const MetricGroup& group) {
      return group.elements.front() == user_model->main_metric;
    });
  }
  return groups;
}

const CurvePoint* find_final_point(const VariantResults& variant, std::string_view metric) {
  const std::span<const CurvePoint> points = get_last_records(variant);
  const auto point = std::ranges::find(points, metric, &CurvePoint::metric);
  return point == points.end() ? nullptr : &*point;
}

MeasureTables tabulate_final_metrics(const VariantSelection& selection) {
  constexpr std::size_t kMetricsPerTable = 4;
  constexpr std::size_t kMaxTabulatedMetricCount = 3 * kMetricsPerTable;
  std::vector<MetricGroup> groups = list_metric_groups(selection.variants);
  std::ranges::stable_partition(groups, std::not_fn(&MetricGroup::is_array));
  std::vector<std::string> metrics;
  for (const MetricGroup& group : groups) metrics.append_range(group.elements);
  MeasureTables tables;
  if (metrics.size() < 2) return tables;
  if (metrics.size() > kMaxTabulatedMetricCount) {
    tables.notes.push_back(fmt::format("Showing {} of {} metrics. curves.csv has every one.",
                                       kMaxTabulatedMetricCount, format_count(metrics.size())));
    metrics.resize(kMaxTabulatedMetricCount);
  }
  for (const auto names : metrics | std::views::chunk(kMetricsPerTable)) {
    std::vector<TextColumn> columns = {{"variant", false}};
    for (const std::string& name : names) columns.push_back({name});
    for (const VariantResults* variant : selection.variants) {
      std::vector<std::string> cells = {variant->name};
      for (const std::string& name : names)
        cells.push_back(format_estimate(find_estimate(*variant, name).value_or(Estimate())));
      add_row(columns, std::move(cells));
    }
    tables.tables.push_back(
        {tables.tables.empty() ? "Final metrics" : "More final metrics", std::move(columns)});
  }
  return tables;
}

}  // namespace learnsim
