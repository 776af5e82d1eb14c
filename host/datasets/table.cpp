#include "host/datasets/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "host/base/error_format.h"
#include "host/base/errors.h"

namespace learnsim {
namespace {

size_t find_target_column(std::span<const std::string> names, std::string_view target_column,
                          std::string_view origin) {
  const auto count = std::ssize(names);
  const auto find_ignoring_case = [&](std::string_view name) {
    return std::ranges::find(names, to_lower_case(name), to_lower_case) - names.begin();
  };
  if (target_column.empty()) {
    if (const auto label = find_ignoring_case("label"); label < count) return label;
    const auto suggests_labels = [](const std::string& name) {
      return std::ranges::contains(std::array<std::string_view, 3>{"target", "class", "labels"},
                                   to_lower_case(name));
    };
    const auto candidate = std::ranges::find_if(names, suggests_labels);
    if (candidate == names.end() || suggests_labels(names.back())) return count - 1;
    throw InputError(fmt::format(
        "{} has a column named {}, but by default the labels are the last column, {}; set "
        "target_column to one of them",
        origin, quote_excerpt(*candidate), quote_excerpt(names.back())));
  }

  std::ptrdiff_t index = 0;
  const char* end = std::to_address(target_column.end());
  const auto result = std::from_chars(std::to_address(target_column.begin()), end, index);
  if (result.ptr == end && result.ec == std::errc()) {
    if (-count <= index && index < count) return (index + count) % count;
    throw InputError(fmt::format("{} has {} columns, so target_column must be from 0 to {}, not {}",
                                 origin, count, count - 1, index));
  }
  index = std::ranges::find(names, target_column) - names.begin();
  if (index == count) index = find_ignoring_case(target_column);
  if (index < count) return index;
  throw InputError(
      fmt::format("{} has no column named {}; its first row is {}. Set target_column to a name or "
                  "to an index from 0",
                  origin, quote_excerpt(target_column),
                  join_names(std::vector<std::string_view>(names.begin(), names.end()), "and")));
}

// Whether the column holds row identifiers. Such a column is not used as a feature, because a row
// number would reveal the class in a table that is sorted by class.
bool is_row_identifier_column(std::string_view name, size_t column) {
  const std::string key = to_lower_case(name);
  if (key == "id" || key == "index" || key.starts_with("unnamed: 0")) return true;
  return column == 0 && (key.empty() || key.ends_with("_id") || key.ends_with(" id"));
}

}  // namespace

ColumnRoles assign_column_roles(std::span<const std::string> names, std::string_view target_column,
                                std::string_view origin) {
  if (names.size() < 2) {
    throw InputError(
        fmt::format("{} has fewer than 2 columns; a table needs features and a label", origin));
  }
  ColumnRoles roles = {find_target_column(names, target_column, origin)};
  for (size_t column = 0; column < names.size(); ++column) {
    if (column == roles.target) continue;
    if (names.size() == 2 || !is_row_identifier_column(names[column], column))
      roles.features.push_back(column);
  }
  if (roles.features.empty()) {
    throw InputError(fmt::format("{} has only row names and labels; add a feature column", origin));
  }
  return roles;
}

std::array<LabeledArray, 2> split_table(const LabeledArray& table, double test_fraction,
                                        const LoadPoll& poll) {
  const LabelColumn& labels = table.labels;
  const std::vector<int32_t> classes = find_distinct_labels(labels);
  const auto find_class_index = [&](int32_t label) {
    return std::ranges::lower_bound(classes, label) - classes.begin();
  };
  std::vector<size_t> class_sizes(classes.size());
  for (const int32_t label : labels.values) ++class_sizes[find_class_index(label)];
  const size_t singleton_count = std::ranges::count(class_sizes, 1);
  const size_t target_count = labels.get_target_count();
  if (target_count > 0 && labels.values.size() == 1) {
    throw InputError(
        fmt::format("{} has one example, and each split needs one; add more", labels.name));
  }
  if (target_count == 0 && (classes.size() == 1 || 2 * singleton_count > classes.size())) {
    throw InputError(fmt::format(
        "{} {}, so it cannot hold the classes. In a table, set target_column to the column that "
        "does. {}",
        labels.name,
        classes.size() == 1 ? "has the same label in every row"
                            : fmt::format("has {} values that occur only once, among {}",
                                          singleton_count, classes.size()),
        kRegressionHint));
  }
  if (singleton_count > 0 && !labels.texts.empty()) {
    const int32_t label = classes[std::ranges::find(class_sizes, 1) - class_sizes.begin()];
    throw InputError(
        fmt::format("{} has the label {} only once, in example {}, and a class needs an example in "
                    "each split. Correct its spelling or remove that row",
                    labels.name, quote_excerpt(labels.texts[label]),
                    std::ranges::find(labels.values, label) - labels.values.begin() + 1));
  }

  std::array<std::vector<uint32_t>, 2> rows;
  std::array<LabeledArray, 2> splits;
  std::vector<size_t> seen_counts(classes.size());
  for (uint32_t row = 0; row < labels.values.size(); ++row) {
    if (row % 65'536 == 0) poll();
    const size_t index = find_class_index(labels.values[row]);
    const size_t size = class_sizes[index];
    const size_t test_count = std::min(
        std::max<size_t>(std::llround(test_fraction * static_cast<double>(size)), 1), size - 1);
    const size_t rank = seen_counts[index]++;
    const size_t split = (rank + 1) * test_count / size - rank * test_count / size;
    rows[split].push_back(row);
    splits[split].labels.values.push_back(labels.values[row]);
    splits[split].labels.targets.append_range(
        std::span(labels.targets).subspan(row * target_count, target_count));
  }
  for (size_t split = 0; split < splits.size(); ++split) {
    splits[split].features = select_rows(table.features, rows[split], poll);
    splits[split].labels.name = labels.name;
    splits[split].labels.texts = labels.texts;
  }
  return splits;
}

}  // namespace learnsim
