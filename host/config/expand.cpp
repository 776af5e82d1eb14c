#include "host/config/expand.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/effective_sweep.h"
#include "host/config/selection.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxVariantNameBytes = 500;
constexpr std::string_view kVariantNameSeparator = ", ";
constexpr std::string_view kDefaultVariantName = "default";

// Returns the layers of values that all variants share: the overrides, the top level of the file
// and the defaults.
VariantKeys make_shared_variant_keys(const std::shared_ptr<ExperimentInputs>& inputs) {
  return {inputs, "", {&inputs->overrides, &inputs->file, &inputs->defaults}, {}, {}};
}

std::string_view describe_override_source(const ExperimentInputs& inputs) {
  const bool has_keyword_override =
      std::ranges::contains(inputs.raw_overrides, kKeywordArgument, &Override::option);
  return has_keyword_override ? "a keyword" : "--set";
}

// `keys` has the shared layers, and receives those of the variant.
Variant make_variant(const std::shared_ptr<VariantKeys>& keys, const VariantDefinition& unexpanded,
                     std::span<const EffectiveSweepPoint* const> effective_points) {
  std::vector<const Assignments*> variant_layers = {&unexpanded.assignments};
  std::vector<Value> swept_values;
  keys->name = unexpanded.name;
  for (const EffectiveSweepPoint* effective_point : effective_points) {
    variant_layers.push_back(effective_point->assignments);
    swept_values.append_range(effective_point->values);
    for (const std::string& label : effective_point->labels) {
      if (!keys->name.empty()) keys->name += kVariantNameSeparator;
      keys->name += label;
    }
  }
  keys->layers.insert(keys->layers.begin() + 1, variant_layers.begin(), variant_layers.end());
  return {keys->name.empty() ? std::string(kDefaultVariantName) : keys->name, Settings(keys),
          std::move(swept_values)};
}

// Detects the C0 controls, DEL, and the UTF-8 encodings of the C1 controls.
bool has_control_character(std::string_view text) {
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    if (byte < 0x20 || byte == 0x7f || (previous == 0xc2 && byte < 0xa0)) return true;
    previous = byte;
  }
  return false;
}

void check_variant_name(const std::string& name, std::string_view location,
                        std::set<std::string>& used_names) {
  const auto require = [&](bool condition, std::string_view message) {
    if (!condition) throw_input_error(location, "variant " + quote_excerpt(name), message);
  };
  require(name.size() <= kMaxVariantNameBytes,
          fmt::format("the name is over {} bytes; shorten it or the swept values",
                      kMaxVariantNameBytes));
  require(!has_control_character(name),
          "the name has a control character, such as a tab or a line break; remove it");
  require(used_names.insert(name).second, "another variant has this name; rename one");
}

// Returns the variant name `name` without the labels of the swept keys that an override sets.
std::string remove_overridden_labels(std::string_view name, const ExperimentInputs& inputs) {
  std::string padded = fmt::format("{0}{1}{0}", kVariantNameSeparator, name);
  for (const SweepAxis& axis : inputs.sweep) {
    for (std::size_t key = 0; key < axis.addresses.size(); ++key) {
      if (!inputs.overrides.contains(axis.addresses[key])) continue;
      for (const SweepPoint* point : axis.list_all_points()) {
        const std::string part =
            fmt::format("{0}{1}{0}", kVariantNameSeparator,
                        format_sweep_label(inputs, axis.addresses[key], point->values[key]));
        if (const auto offset = padded.find(part); offset != std::string::npos) {
          padded.replace(offset, part.size(), kVariantNameSeparator);
        }
      }
    }
  }
  if (padded == kVariantNameSeparator) return std::string(kDefaultVariantName);
  return padded.substr(kVariantNameSeparator.size(),
                       padded.size() - 2 * kVariantNameSeparator.size());
}

std::size_t find_baseline(const Experiment& experiment, const Settings& shared) {
  if (!shared.is_specified("compare_to")) return 0;
  const std::string requested_name = shared.get_string("compare_to");
  std::vector<std::string_view> names;
  names.reserve(experiment.variants.size());
  for (const Variant& variant : experiment.variants) names.emplace_back(variant.name);
  for (const std::string& name :
       {requested_name, remove_overridden_labels(requested_name, *experiment.inputs)}) {
    const auto match = std::ranges::find(names, name);
    if (match != names.end()) return match - names.begin();
  }
  // An override that replaced a section may have removed the variant that the file's `compare_to`
  // names.
  if (experiment.inputs->has_replaced_section &&
      shared.get_layer("compare_to") == ValueLayer::kFile)
    return 0;
  shared.throw_key_error(
      "compare_to",
      fmt::format("no variant is named {}; {}", quote_excerpt(requested_name),
                  suggest_name(requested_name, names, "choose " + join_names(names, "or"))));
}

// The values in which a variant differs from the top level of the file, formatted for comparison.
using VariantDifferences = std::map<KeyAddress, std::string>;

void add_equal_variant_notes(const std::shared_ptr<ExperimentInputs>& inputs,
                             std::vector<std::string>& notes) {
  struct Group {
    std::vector<std::string_view> names;
    std::set<VariantDifferences> before_overrides;
  };
  VariantKeys base_keys = make_shared_variant_keys(inputs);
  std::erase(base_keys.layers, &inputs->overrides);
  std::map<VariantDifferences, Group> groups;
  for (const VariantDefinition& variant : inputs->variants) {
    VariantDifferences before_overrides;
    VariantDifferences after_overrides;
    for (const auto& [address, assignment] : variant.assignments) {
      const Assignment* base = base_keys.find_assignment(address);
      if (base && base->value == assignment.value) continue;
      before_overrides[address] = to_text(assignment.value);
      if (!inputs->overrides.contains(address))
        after_overrides[address] = before_overrides[address];
    }
    groups[after_overrides].names.emplace_back(variant.name);
    groups[after_overrides].before_overrides.insert(std::move(before_overrides));
  }
  for (const auto& [after_overrides, group] : groups) {
    if (group.before_overrides.size() < 2) continue;
    notes.push_back(fmt::format("{} made variants {} equal", describe_override_source(*inputs),
                                join_names(group.names, "and")));
  }
}

void add_shadowed_override_notes(const ExperimentInputs& inputs, std::vector<std::string>& notes) {
  for (const auto& [address, assignment] : inputs.overrides) {
    if (address.phase != 0) continue;
    for (KeyAddress phase_address{1, address.key}; phase_address.phase <= inputs.phase_count;
         ++phase_address.phase) {
      if (inputs.overrides.contains(phase_address)) continue;
      std::vector<std::string_view> names;
      for (const VariantDefinition& variant : inputs.variants) {
        if (variant.assignments.contains(phase_address)) names.emplace_back(variant.name);
      }
      const auto has_phase_address = [&](const SweepAxis& axis) {
        return std::ranges::contains(axis.addresses, phase_address);
      };
      const bool is_set_in_all_variants = inputs.file.contains(phase_address) ||
                                          std::ranges::any_of(inputs.sweep, has_phase_address);
      if (!is_set_in_all_variants && names.empty()) continue;
      notes.push_back(fmt::format("phase {} keeps its own {}{}; change that with {} {}",
                                  phase_address.phase, inputs.format_key_name(address),
                                  is_set_in_all_variants ? "" : " in " + join_names(names, "and"),
                                  assignment.location == kKeywordArgument ? "the keyword" : "--set",
                                  inputs.format_key_name(phase_address)));
    }
  }
}

}  // namespace

Experiment expand_experiment(ExperimentInputs unexpanded) {
  const auto inputs = std::make_shared<ExperimentInputs>(std::move(unexpanded));
  const Settings shared(std::make_shared<VariantKeys>(make_shared_variant_keys(inputs)));
  Experiment experiment;
  experiment.inputs = inputs;
  experiment.source = inputs->document.source;
  if (shared.is_specified("title")) experiment.title = shared.get_string("title");
  if (shared.is_specified("description")) experiment.description = shared.get_string("description");
  experiment.model = shared.get_string("model");
  experiment.model_source = inputs->source;
  experiment.trial_count = shared.get_integer("trials");
  experiment.seed = shared.get_integer("seed");
  if (shared.is_specified("target_rel_sem"))
    experiment.target_rel_sem = shared.get_number("target_rel_sem");
  experiment.saved_trial_count = shared.get_integer("save_trials");
  experiment.save_weights = shared.get_bool("save_weights");
  if (experiment.save_weights && experiment.saved_trial_count == 0) {
    shared.throw_key_error(
        "save_weights", "applies only to saved trials, and save_trials is 0; set save_trials too");
  }

  for (const SweepAxis& axis : inputs->sweep) {
    for (const KeyAddress address : axis.addresses) {
      std::string key = inputs->format_key_name(address);
      if (inputs->overrides.contains(address)) {
        experiment.notes.push_back(fmt::format("{} replaced the sweep of {} by one value",
                                               describe_override_source(*inputs), key));
      } else {
        experiment.swept_keys.push_back(std::move(key));
      }
    }
  }
  EffectiveSweep sweep(*inputs);
  std::set<std::string> names;
  std::vector<std::shared_ptr<VariantKeys>> variant_keys;
  for (std::size_t index = 0; const VariantDefinition& variant : inputs->variants) {
    for (const auto& effective_points : sweep.list_combinations(index++)) {
      variant_keys.push_back(std::make_shared<VariantKeys>(make_shared_variant_keys(inputs)));
      experiment.variants.push_back(make_variant(variant_keys.back(), variant, effective_points));
      check_variant_name(experiment.variants.back().name, variant.location, names);
    }
  }
  experiment.baseline_index = find_baseline(experiment, shared);
  add_selection_replicas(experiment, shared, variant_keys);
  add_equal_variant_notes(inputs, experiment.notes);
  add_shadowed_override_notes(*inputs, experiment.notes);
  return experiment;
}

}  // namespace learnsim
