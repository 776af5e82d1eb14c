#include "host/plot/sweep_grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "host/base/format.h"
#include "host/results/variant_subsets.h"

namespace learnsim {
namespace {

// A partition of the variants. Groups are numbered from 0, in order of first appearance.
struct VariantGrouping {
  std::vector<std::size_t> group_by_variant;
  std::vector<std::size_t> first_variant_by_group;

  std::size_t get_group_count() const { return first_variant_by_group.size(); }
};

template <typename GetGroupKey>
VariantGrouping group_variants(std::size_t variant_count, GetGroupKey get_group_key) {
  VariantGrouping grouping;
  std::map<decltype(get_group_key(0)), std::size_t> group_indices;
  for (std::size_t variant = 0; variant < variant_count; ++variant) {
    const auto [entry, is_new] =
        group_indices.emplace(get_group_key(variant), group_indices.size());
    if (is_new) grouping.first_variant_by_group.push_back(variant);
    grouping.group_by_variant.push_back(entry->second);
  }
  return grouping;
}

VariantGrouping intersect_groupings(const VariantGrouping& a, const VariantGrouping& b) {
  return group_variants(a.group_by_variant.size(), [&](std::size_t variant) {
    return std::pair(a.group_by_variant[variant], b.group_by_variant[variant]);
  });
}

std::string get_display_symbol(const std::string& symbol) { return symbol == "tau" ? "τ" : symbol; }

std::string format_swept_value(const Value& value) {
  if (const auto* number_value = std::get_if<double>(&value)) {
    return std::isinf(*number_value) ? "∞" : format_number(*number_value);
  }
  const auto multiple = to_multiple(value);
  if (!multiple || multiple->symbol != "tau") return to_text(value);
  return multiple->factor == 1 ? "τ" : format_number(multiple->factor) + " τ";
}

// Whether `coordinates`, which are ascending, are spaced more evenly on a log axis than on a linear
// one.
bool is_log_axis_preferred(std::span<const double> coordinates) {
  constexpr double kMinRangeRatio = 4;
  if (coordinates.size() < 2 || coordinates.front() <= 0 ||
      coordinates.back() < kMinRangeRatio * coordinates.front()) {
    return false;
  }
  double max_gap = 0;
  double max_log_gap = 0;
  for (std::size_t i = 1; i < coordinates.size(); ++i) {
    max_gap = std::max(max_gap, coordinates[i] - coordinates[i - 1]);
    max_log_gap = std::max(max_log_gap, std::log(coordinates[i] / coordinates[i - 1]));
  }
  return max_log_gap / std::log(coordinates.back() / coordinates.front()) <=
         max_gap / (coordinates.back() - coordinates.front());
}

// Assigns numeric coordinates to the levels of `dimension`. Returns false if `values` do not fit a
// numeric axis.
bool try_assign_numeric_coordinates(const List& values, SweepDimension& dimension) {
  std::vector<double> coordinates;
  std::set<std::string> symbols;
  for (const Value& value : values) {
    const auto multiple = to_multiple(value);
    if (!multiple || !std::isfinite(multiple->factor)) return false;
    coordinates.push_back(multiple->factor);
    symbols.insert(multiple->symbol);
  }
  std::vector<double> sorted_coordinates = coordinates;
  std::ranges::sort(sorted_coordinates);
  if (symbols.size() > 1 ||
      std::ranges::adjacent_find(sorted_coordinates) != sorted_coordinates.end())
    return false;
  // Neither a linear nor a log axis can separate values such as 0, 0.001, 0.01, 0.1.
  constexpr double kMaxLinearRangeRatio = 30;
  if (sorted_coordinates[0] == 0 &&
      sorted_coordinates.back() > kMaxLinearRangeRatio * sorted_coordinates[1] &&
      is_log_axis_preferred(std::span(sorted_coordinates).subspan(1))) {
    return false;
  }
  for (auto [level, coordinate] : std::views::zip(dimension.levels, coordinates))
    level.coordinate = coordinate;
  std::ranges::sort(dimension.levels, {}, &SweepDimension::Level::coordinate);
  if (!symbols.begin()->empty())
    dimension.axis.label += " / " + get_display_symbol(*symbols.begin());
  if (std::holds_alternative<std::int64_t>(values[0]))
    dimension.axis.spacing = AxisSpacing::kInteger;
  if (is_log_axis_preferred(sorted_coordinates)) dimension.axis.spacing = AxisSpacing::kLog;
  return true;
}

// columns[key][level] is the value of keys[key] at that level.
SweepDimension make_sweep_dimension(std::vector<std::string> keys, std::vector<List> columns,
                                    std::size_t stride) {
  if (std::ranges::count(columns, columns[0]) == std::ssize(columns)) {
    keys = {fmt::format("{}", fmt::join(keys, " = "))};
    columns.resize(1);
  }
  const std::string all_keys = fmt::format("{}", fmt::join(keys, ", "));
  SweepDimension dimension;
  std::vector<std::string> categories;
  for (std::size_t level = 0; level < columns[0].size(); ++level) {
    std::vector<std::string> texts;
    texts.reserve(columns.size());
    for (const List& column : columns) texts.push_back(format_swept_value(column[level]));
    categories.push_back(fmt::format("{}", fmt::join(texts, ", ")));
    dimension.levels.push_back(
        {static_cast<double>(level), all_keys + " = " + categories.back(), level * stride});
  }
  for (std::size_t key = 0; key < keys.size(); ++key) {
    dimension.axis.label = keys[key];
    if (!try_assign_numeric_coordinates(columns[key], dimension)) continue;
    keys.erase(keys.begin() + static_cast<std::ptrdiff_t>(key));
    if (!keys.empty()) dimension.axis.label += fmt::format(" (with {})", fmt::join(keys, ", "));
    return dimension;
  }
  dimension.axis = {.label = all_keys, .categories = std::move(categories)};
  dimension.is_ordered =
      columns.size() == 1 && std::ranges::all_of(columns[0], [](const Value& value) {
        const auto multiple = to_multiple(value);
        return multiple && (multiple->symbol.empty() || multiple->symbol == "tau" ||
                            multiple->symbol == "optimal");
      });
  return dimension;
}

}  // namespace

SweepGrid make_sweep_grid(const Results& results) {
  const std::vector<std::string>& keys = results.swept_keys;
  const std::vector<VariantResults>& variants = results.variants;
  if (keys.empty()) return {};
  const auto get_section = [&](std::size_t variant_index) {
    return get_section_name(results, variants[variant_index]);
  };
  std::vector<VariantGrouping> by_key;
  by_key.reserve(keys.size());
  for (std::size_t key = 0; key < keys.size(); ++key) {
    by_key.push_back(group_variants(variants.size(), [&](std::size_t variant_index) {
      return to_text(variants[variant_index].swept_values[key]);
    }));
  }
  const VariantGrouping single_group =
      group_variants(variants.size(), [](std::size_t) { return 0; });
  std::vector<VariantGrouping> by_key_suffix(keys.size() + 1, single_group);
  for (std::size_t key = keys.size(); key-- > 0;)
    by_key_suffix[key] = intersect_groupings(by_key[key], by_key_suffix[key + 1]);

  SweepGrid grid;
  const VariantGrouping sections = group_variants(variants.size(), get_section);
  if (sections.get_group_count() * by_key_suffix[0].get_group_count() != variants.size()) return {};
  std::vector<std::size_t> cell_by_variant = sections.group_by_variant;
  for (std::size_t level = 0; level < sections.get_group_count(); ++level) {
    grid.sections.levels.push_back({0, get_section(sections.first_variant_by_group[level]), level});
  }

  // Consecutive keys form one dimension, which ends once they vary independently of all later keys.
  std::size_t stride = sections.get_group_count();
  VariantGrouping joint = single_group;
  for (std::size_t first = 0, end = 1; end <= keys.size(); ++end) {
    joint = intersect_groupings(joint, by_key[end - 1]);
    if (joint.get_group_count() * by_key_suffix[end].get_group_count() !=
        by_key_suffix[first].get_group_count())
      continue;
    std::vector<std::string> names;
    std::vector<List> columns;
    for (; first < end; ++first) {
      names.push_back(keys[first]);
      List& column = columns.emplace_back();
      for (const std::size_t variant_index : joint.first_variant_by_group)
        column.push_back(variants[variant_index].swept_values[first]);
    }
    if (joint.get_group_count() > 1)
      grid.keys.push_back(make_sweep_dimension(std::move(names), std::move(columns), stride));
    for (std::size_t variant_index = 0; variant_index < variants.size(); ++variant_index)
      cell_by_variant[variant_index] += joint.group_by_variant[variant_index] * stride;
    stride *= joint.get_group_count();
    joint = single_group;
  }
  grid.cells.resize(variants.size());
  for (std::size_t variant_index = 0; variant_index < variants.size(); ++variant_index)
    grid.cells[cell_by_variant[variant_index]] = &variants[variant_index];
  return std::ranges::contains(grid.cells, nullptr) ? SweepGrid{} : grid;
}

std::vector<const SweepDimension*> sort_keys_by_axis_priority(const SweepGrid& grid) {
  std::vector<const SweepDimension*> keys;
  keys.reserve(grid.keys.size());
  for (const SweepDimension& key : grid.keys) keys.push_back(&key);
  // In a tie, the key that comes later in the experiment file is sorted first.
  std::ranges::sort(keys, std::greater(), [](const SweepDimension* key) {
    return std::tuple(key->is_ordered, key->levels.size(), key);
  });
  return keys;
}

std::vector<SweepDimension::Level> combine_remaining_levels(
    const SweepGrid& grid, const std::vector<const SweepDimension*>& excluded) {
  std::vector<SweepDimension::Level> product(1);
  const auto expand_product = [&](const SweepDimension& dimension) {
    if (std::ranges::contains(excluded, &dimension)) return;
    std::vector<SweepDimension::Level> expanded;
    for (const SweepDimension::Level& prefix : product) {
      for (const SweepDimension::Level& level : dimension.levels) {
        expanded.push_back({0, prefix.label + (prefix.label.empty() ? "" : ", ") + level.label,
                            prefix.offset + level.offset});
      }
    }
    product = std::move(expanded);
  };
  expand_product(grid.sections);
  std::ranges::for_each(grid.keys, expand_product);
  return product;
}

}  // namespace learnsim
