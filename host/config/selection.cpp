#include "host/config/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "host/base/error_format.h"
#include "host/config/entries.h"

namespace learnsim {
namespace {

constexpr const char* kTestSplit = "test";

// Whether an override took the key `name` out of the sweep.
bool is_unswept_by_override(const ExperimentInputs& inputs, const Settings& shared,
                            std::string_view name) {
  if (shared.get_layer("select") == ValueLayer::kOverride) return false;
  return inputs.has_replaced_section ||
         std::ranges::any_of(inputs.overrides, [&](const auto& assignment) {
           return inputs.format_key_name(assignment.first) == name;
         });
}

// Keys that vary together have no separate best values, so selecting one selects all of them.
std::vector<std::string> read_selected_keys(Experiment& experiment, const Settings& shared) {
  const ExperimentInputs& inputs = *experiment.inputs;
  const std::vector<std::string_view> swept_keys(std::from_range, experiment.swept_keys);
  std::vector<std::string> requested_keys;
  for (const std::string& raw_name : shared.get_string_list("select")) {
    const std::string name = normalize_key_name(raw_name);
    if (std::ranges::contains(swept_keys, name)) {
      requested_keys.push_back(name);
    } else if (is_unswept_by_override(inputs, shared, name)) {
      experiment.notes.push_back(
          fmt::format("select: {} is not swept in this run, so it has no best value", name));
    } else {
      shared.throw_key_error(
          "select", fmt::format("{} is not swept; {}", quote_excerpt(raw_name),
                                suggest_name(name, swept_keys, "list its values in a sweep")));
    }
  }
  std::vector<std::string> selected_keys;
  for (const SweepAxis& axis : inputs.sweep) {
    std::vector<std::string> names;
    for (const KeyAddress address : axis.addresses) {
      if (!inputs.overrides.contains(address)) names.push_back(inputs.format_key_name(address));
    }
    if (std::ranges::find_first_of(names, requested_keys) != names.end())
      selected_keys.append_range(names);
  }
  return selected_keys;
}

bool should_select_on_validation(const Settings& shared,
                                 std::span<const std::shared_ptr<VariantKeys>> variant_keys) {
  const auto evaluation_key = variant_keys.front()->inputs->find_key(kEvaluationKey);
  if (!shared.is_specified("select_on")) {
    return evaluation_key && std::ranges::all_of(variant_keys, [&](const auto& keys) {
             const Assignment* split = keys->find_assignment({0, *evaluation_key});
             return split != nullptr && split->value == Value(kTestSplit);
           });
  }
  if (shared.get_string("select_on") != kValidationSplit) return false;
  if (!evaluation_key) {
    shared.throw_key_error(
        "select_on", R"(this model has no validation data; remove the key, or set it to "trials")");
  }
  return true;
}

bool sweeps_selected_key(const Experiment& experiment, const Variant& variant) {
  for (const auto& [key, value] : std::views::zip(experiment.swept_keys, variant.swept_values)) {
    if (std::ranges::contains(experiment.selected_keys, key) &&
        !std::holds_alternative<std::monostate>(value))
      return true;
  }
  return false;
}

}  // namespace

void add_selection_replicas(Experiment& experiment, const Settings& shared,
                            std::span<const std::shared_ptr<VariantKeys>> variant_keys) {
  if (!shared.is_specified("select")) return;
  shared.mark_used("select_by");
  shared.mark_used("select_on");
  experiment.selected_keys = read_selected_keys(experiment, shared);
  if (experiment.selected_keys.empty()) return;

  ExperimentInputs& inputs = *variant_keys.front()->inputs;
  if (should_select_on_validation(shared, variant_keys)) {
    inputs.replica_overrides[{0, *inputs.find_key(kEvaluationKey)}] = {
        kValidationSplit, ValueLayer::kOverride, inputs.document.source};
  }
  for (std::size_t index = 0; index < variant_keys.size(); ++index) {
    if (!sweeps_selected_key(experiment, experiment.variants[index])) continue;
    const auto keys = std::make_shared<VariantKeys>(*variant_keys[index]);
    keys->name += " (selection)";
    keys->layers.insert(keys->layers.begin(), &inputs.replica_overrides);
    const Settings settings(keys);
    // This setting tells a replica from its original in a checkpoint.
    settings.set_resolved_value("select", List(std::from_range, experiment.selected_keys));
    experiment.variants.push_back({keys->name, settings, {}, index});
  }
}

}  // namespace learnsim
