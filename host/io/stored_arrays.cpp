#include "host/io/stored_arrays.h"

#include <fmt/format.h>

#include <charconv>
#include <deque>
#include <ranges>
#include <utility>

#include "host/base/errors.h"
#include "host/base/format.h"
#include "host/io/npz.h"
#include "host/io/result_files.h"

namespace learnsim {
namespace {

constexpr std::string_view kTrialKey = "trial";
constexpr std::string_view kStepKey = "step";
constexpr std::size_t kMaxInlineListLength = 32;

std::vector<std::int64_t> list_recorded_steps(const VariantResults& variant) {
  std::vector<std::int64_t> steps;
  for (const CurvePoint& point : variant.curve) {
    if (steps.empty() || steps.back() != point.step) steps.push_back(point.step);
  }
  return steps;
}

// Parses the integer prefix of `key`. Returns npos if there is none.
std::size_t parse_leading_index(std::string_view key) {
  std::size_t index = std::string_view::npos;
  std::from_chars(std::to_address(key.begin()), std::to_address(key.end()), index);
  return index;
}

[[noreturn]] void throw_unexpected_array(const NpyArray& array) {
  throw InputError(fmt::format("its array \"{}\" does not belong to these results",
                               sanitize_line(array.key, kMaxQuotationLength)));
}

void add_saved_array(NpyArray& array, std::string name, VariantResults& variant) {
  if (auto* integers = std::get_if<std::vector<std::int64_t>>(&array.values)) {
    if (name == kTrialKey && variant.saved_trials.empty()) {
      variant.saved_trials.assign(integers->begin(), integers->end());
    } else if (name != kStepKey || *integers != list_recorded_steps(variant)) {
      throw_unexpected_array(array);
    }
    return;
  }
  if (variant.saved_trials.empty() || array.shape.empty() ||
      array.shape[0] != variant.saved_trials.size() || name == kTrialKey || name == kStepKey) {
    throw_unexpected_array(array);
  }
  Array saved{std::move(name), array.shape, {}};
  if (auto* doubles = std::get_if<std::vector<double>>(&array.values)) {
    saved.values = std::move(*doubles);
  } else {
    saved.values = std::move(std::get<std::vector<float>>(array.values));
  }
  variant.saved_arrays.push_back(std::move(saved));
}

const DoubleArray* as_long_list(const Value& value) {
  const auto* double_array = std::get_if<DoubleArray>(&value);
  return double_array != nullptr && double_array->get_items().size() > kMaxInlineListLength
             ? double_array
             : nullptr;
}

// Calls `visit` for each item if `value` is a List, or for each entry's value if it is a Table.
void for_each_child(auto& value, auto visit) {
  if (auto* list = std::get_if<List>(&value)) {
    for (auto& item : *list) visit(item);
  } else if (auto* table = std::get_if<Table>(&value)) {
    for (auto& entry : *table) visit(entry.second);
  }
}

Value make_list_reference(std::size_t index, const DoubleArray& double_array) {
  return Table{{"file", std::string(kSettingsFile)},
               {"key", std::to_string(index)},
               {"length", static_cast<std::int64_t>(double_array.get_items().size())},
               {"crc32", std::int64_t{double_array.get_checksum()}}};
}

}  // namespace

std::string serialize_trials_npz(const Results& results) {
  std::vector<NpyView> arrays;
  std::deque<std::vector<std::int64_t>> axes;
  for (const auto& [index, variant] : std::views::enumerate(results.variants)) {
    if (variant.saved_trials.empty()) continue;
    const auto make_key = [&](std::string_view name) { return fmt::format("{}/{}", index, name); };
    const auto add_axis = [&](std::string_view name, std::vector<std::int64_t> numbers) {
      const std::span<const std::int64_t> axis_values = axes.emplace_back(std::move(numbers));
      arrays.push_back({make_key(name), {axis_values.size()}, axis_values});
    };
    add_axis(kTrialKey, {variant.saved_trials.begin(), variant.saved_trials.end()});
    add_axis(kStepKey, list_recorded_steps(variant));
    for (const Array& saved : variant.saved_arrays) {
      std::visit(
          [&](const auto& values) {
            arrays.push_back({make_key(saved.name), saved.shape, std::span(values)});
          },
          saved.values);
    }
  }
  return arrays.empty() ? std::string() : to_npz(arrays);
}

void read_trials_npz(std::string_view bytes, Results& results) {
  for (NpyArray& array : parse_npz(bytes)) {
    const std::size_t index = parse_leading_index(array.key);
    const std::string prefix = fmt::format("{}/", index);
    if (index >= results.variants.size() || !array.key.starts_with(prefix))
      throw_unexpected_array(array);
    add_saved_array(array, array.key.substr(prefix.size()), results.variants[index]);
  }
}

LongListStore::LongListStore(const Results& results) {
  for (const VariantResults& variant : results.variants) {
    for (const auto& setting : variant.settings) collect_lists(setting.second);
    for (const Value& value : variant.swept_values) collect_lists(value);
  }
}

LongListStore LongListStore::from_npz(std::string_view bytes) {
  LongListStore store;
  for (NpyArray& array : parse_npz(bytes)) {
    auto* numbers = std::get_if<std::vector<double>>(&array.values);
    if (numbers == nullptr || array.key != std::to_string(store.lists_.size()))
      throw_unexpected_array(array);
    store.lists_.emplace_back(std::move(*numbers));
  }
  return store;
}

std::string LongListStore::serialize_npz() const {
  std::vector<NpyView> arrays;
  arrays.reserve(lists_.size());
  for (const DoubleArray& double_array : lists_) {
    arrays.push_back({std::to_string(arrays.size()),
                      {double_array.get_items().size()},
                      double_array.get_items()});
  }
  return to_npz(arrays);
}

void LongListStore::replace_with_references(Value& value) const {
  if (const DoubleArray* double_array = as_long_list(value)) {
    value = make_list_reference(find_index(*double_array), *double_array);
  } else {
    for_each_child(value, [&](Value& child) { replace_with_references(child); });
  }
}

void LongListStore::resolve_references(Value& value) const {
  const auto* table = std::get_if<Table>(&value);
  const Value* file = table != nullptr ? find_value(*table, "file") : nullptr;
  if (file == nullptr || *file != Value(std::string(kSettingsFile))) {
    for_each_child(value, [&](Value& child) { resolve_references(child); });
    return;
  }
  const Value* key = find_value(*table, "key");
  const Value* checksum = find_value(*table, "crc32");
  const std::size_t index = parse_leading_index(key != nullptr ? to_text(*key) : "");
  if (index >= lists_.size() || checksum == nullptr ||
      to_number(*checksum) != lists_[index].get_checksum()) {
    throw InputError(fmt::format("a list that {} references is missing", kSummaryFile));
  }
  value = lists_[index];
}

void LongListStore::collect_lists(const Value& value) {
  for_each_child(value, [&](const Value& child) { collect_lists(child); });
  const DoubleArray* double_array = as_long_list(value);
  if (double_array == nullptr || find_index(*double_array) < lists_.size()) return;
  by_checksum_.emplace(double_array->get_checksum(), lists_.size());
  lists_.push_back(*double_array);
}

std::size_t LongListStore::find_index(const DoubleArray& double_array) const {
  for (auto [entry, end] = by_checksum_.equal_range(double_array.get_checksum()); entry != end;
       ++entry) {
    if (lists_[entry->second] == double_array) return entry->second;
  }
  return lists_.size();
}

}  // namespace learnsim
