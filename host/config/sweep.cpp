#include "host/config/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/items.h"
#include "host/config/key_validation.h"
#include "host/config/multiple.h"
#include "host/config/range.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxSweptValueCount = 100'000;  // over all keys

// Returns equal text for equal values, such as "tau/2" and "0.5*tau".
std::string format_canonical_value(const Key& key, const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  const auto multiple =
      text && !key.symbols.empty() ? parse_symbolic_multiple(*text) : std::nullopt;
  return multiple ? fmt::format("{}*{}", multiple->factor, multiple->symbol) : to_text(value);
}

std::vector<SweepPoint> read_sweep_points(ExperimentInputs& inputs,
                                          const std::vector<KeyAddress>& addresses,
                                          const Value& raw_values, const std::string& location,
                                          std::string_view name) {
  const bool is_integer = std::ranges::any_of(addresses, [&](KeyAddress address) {
    const KeyType type = inputs.keys[address.key].type;
    return type == KeyType::kInteger || type == KeyType::kIntegerList;
  });
  const auto* range = std::get_if<Table>(&raw_values);
  const Value generated = range ? read_range(*range, is_integer, location, name) : Value();
  const ListView items(range ? generated : raw_values);
  if ((!range && !is_list(raw_values)) || items.size() == 0) {
    throw_input_error(location, name,
                      "a swept key needs a list of one or more values, such as [1, 2], or a range");
  }
  if (items.size() > kMaxVariants) {
    throw_input_error(
        location, name,
        fmt::format("{} values are too many, as the limit is {} variants; shorten the list",
                    items.size(), kMaxVariants));
  }

  inputs.swept_value_count += items.size() * addresses.size();
  if (inputs.swept_value_count > kMaxSweptValueCount) {
    throw_input_error(location, name,
                      fmt::format("the sweep lists more than {} values in total; shorten its lists",
                                  kMaxSweptValueCount));
  }

  std::vector<SweepPoint> points(items.size());
  std::set<std::vector<std::string>> seen_values;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Value item = items[index];
    const bool has_value_per_key = addresses.size() > 1 && is_list(item);
    if (has_value_per_key && ListView(item).size() != addresses.size()) {
      throw_input_error(
          location, name,
          fmt::format("item {} has {} values for {} keys; give one for each key, or one for all",
                      index + 1, ListView(item).size(), addresses.size()));
    }
    SweepPoint& point = points[index];
    std::vector<std::string> canonical_values;
    for (const KeyAddress address : addresses) {
      const Key& key = inputs.keys[address.key];
      const Value raw_value = has_value_per_key ? ListView(item)[point.values.size()] : item;
      const Value value = validate_value(key, raw_value, location, inputs.format_key_name(address));
      canonical_values.push_back(format_canonical_value(key, value));
      // Variant names for a sweep of hidden = [50, 100] show scalars, not one-item lists.
      point.values.push_back(is_list(raw_value) ? value : ListView(value)[0]);
      point.assignments[address] = {value, ValueLayer::kSweep, location};
    }
    if (!seen_values.insert(std::move(canonical_values)).second) {
      throw_input_error(
          location, name,
          fmt::format("the sweep has {} twice; remove one", quote_excerpt(to_text(item))));
    }
  }
  return points;
}

}  // namespace

std::vector<std::string> split_key_names(std::string_view names) {
  std::vector<std::string> result(1);
  for (const char character : names) {
    if (character == ',') {
      result.emplace_back();
    } else if (character != ' ') {
      result.back() += character;
    }
  }
  return result;
}

void add_sweep_axis(ExperimentInputs& inputs, std::optional<std::size_t> variant,
                    const std::vector<KeyAddress>& addresses, const Value& raw_values,
                    const std::string& location, std::string_view name) {
  auto axis = std::ranges::find_if(inputs.sweep, [&](const SweepAxis& other) {
    return std::ranges::find_first_of(other.addresses, addresses) != other.addresses.end();
  });
  if (axis == inputs.sweep.end()) {
    axis = inputs.sweep.insert(axis, {addresses, {}});
  } else if (axis->addresses != addresses) {
    throw_input_error(location, name,
                      "another sweep groups these keys differently; name the same keys in both, in "
                      "the same order");
  }
  std::vector<SweepPoint> points = read_sweep_points(inputs, addresses, raw_values, location, name);
  (variant ? axis->variant_points[*variant] : axis->points) = std::move(points);
}

void check_swept_keys_unset(const ExperimentInputs& inputs) {
  for (std::size_t index = 0; index < inputs.variants.size(); ++index) {
    const VariantDefinition& variant = inputs.variants[index];
    for (const SweepAxis& axis : inputs.sweep) {
      if (axis.get_points(index).empty()) continue;
      for (const auto& [address, swept] : axis.get_points(index).front().assignments) {
        if (!variant.assignments.contains(address)) continue;
        throw_input_error(variant.assignments.at(address).location, inputs.format_key_name(address),
                          fmt::format("is set by variant {} and swept at {}; remove one",
                                      quote_excerpt(variant.name), swept.location));
      }
    }
  }
}

}  // namespace learnsim
