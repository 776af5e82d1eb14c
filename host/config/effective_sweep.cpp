#include "host/config/effective_sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "host/base/error_format.h"
#include "host/base/errors.h"

namespace learnsim {
namespace {

// `points` are those of `axis` for some variants. Points that differ only in overridden keys are
// merged. If there are none, the result is one point that sets nothing.
EffectiveSweepAxis make_effective_axis(const ExperimentInputs& inputs, const SweepAxis& axis,
                                       std::span<const SweepPoint> points) {
  if (points.empty()) {
    static const Assignments kNoAssignments;
    const auto key_count = std::ranges::count_if(
        axis.addresses, [&](KeyAddress address) { return !inputs.overrides.contains(address); });
    return {{&kNoAssignments, List(key_count), {}}};
  }
  EffectiveSweepAxis effective_points;
  std::set<std::vector<std::string>> seen_labels;
  for (const SweepPoint& point : points) {
    EffectiveSweepPoint effective_point = {&point.assignments, {}, {}};
    for (std::size_t key = 0; key < axis.addresses.size(); ++key) {
      if (inputs.overrides.contains(axis.addresses[key])) continue;
      effective_point.values.push_back(point.values[key]);
      effective_point.labels.push_back(
          format_sweep_label(inputs, axis.addresses[key], point.values[key]));
    }
    if (seen_labels.insert(effective_point.labels).second)
      effective_points.push_back(std::move(effective_point));
  }
  return effective_points;
}

}  // namespace

std::string format_sweep_label(const ExperimentInputs& inputs, KeyAddress address,
                               const Value& value) {
  return inputs.format_key_name(address) + "=" + to_text(value);
}

EffectiveSweep::EffectiveSweep(const ExperimentInputs& inputs) : inputs_(inputs) {
  check_variant_count();
  check_list_sizes();
}

std::vector<EffectiveSweep::Combination> EffectiveSweep::list_combinations(std::size_t variant) {
  std::vector<Combination> combinations(1);
  for (const EffectiveSweepAxis* axis : get_axes(variant)) {
    std::vector<Combination> extended_combinations;
    for (const Combination& combination : combinations) {
      for (const EffectiveSweepPoint& effective_point : *axis)
        extended_combinations.emplace_back(combination).push_back(&effective_point);
    }
    combinations = std::move(extended_combinations);
  }
  return combinations;
}

std::vector<const EffectiveSweepAxis*> EffectiveSweep::get_axes(std::size_t variant) {
  std::vector<const EffectiveSweepAxis*> axes;
  for (const SweepAxis& axis : inputs_.sweep) {
    const std::vector<SweepPoint>& points = axis.get_points(variant);
    const auto [entry, is_new] = axes_by_points_.try_emplace(&points);
    if (is_new) entry->second = make_effective_axis(inputs_, axis, points);
    axes.push_back(&entry->second);
  }
  return axes;
}

// Counts in floating point, since the product may overflow any integer type.
double EffectiveSweep::count_combinations(std::size_t variant) {
  double count = 1;
  for (const EffectiveSweepAxis* axis : get_axes(variant))
    count *= static_cast<double>(axis->size());
  return count;
}

void EffectiveSweep::check_variant_count() {
  double count = 0;
  for (std::size_t index = 0; index < inputs_.variants.size(); ++index)
    count += count_combinations(index);
  if (count > kMaxVariants) {
    throw InputError(fmt::format(
        "{}: {} variants are too many, as the limit is {}; shorten the sweep or split it",
        inputs_.document.source, count, kMaxVariants));
  }
  if (count * static_cast<double>(inputs_.phase_count) > kMaxTotalPhaseCount) {
    throw_input_error(
        inputs_.document.source, "phase",
        fmt::format("{} variants of {} phases exceed the limit of {} phases in total; shorten "
                    "the sweep or split it",
                    count, inputs_.phase_count, kMaxTotalPhaseCount));
  }
}

// Each variant copies the integer lists that apply to it, so their total size is limited.
void EffectiveSweep::check_list_sizes() {
  const auto count_items = [](const Assignments& layer) {
    std::size_t count = 0;
    for (const auto& [address, assignment] : layer) {
      if (const auto* list = std::get_if<List>(&assignment.value)) count += list->size();
    }
    return count;
  };
  std::size_t variant_count = 0;
  std::size_t total = 0;
  for (std::size_t index = 0; index < inputs_.variants.size(); ++index) {
    const auto combination_count = static_cast<std::size_t>(count_combinations(index));
    variant_count += combination_count;
    total += count_items(inputs_.variants[index].assignments) * combination_count;
    for (const EffectiveSweepAxis* axis : get_axes(index)) {
      for (const EffectiveSweepPoint& effective_point : *axis)
        total += count_items(*effective_point.assignments) * (combination_count / axis->size());
    }
  }
  total += (count_items(inputs_.file) + count_items(inputs_.overrides)) * variant_count;
  if (total <= kMaxArraySize) return;
  throw InputError(
      fmt::format("{}: the integer lists of {} variants, such as record_steps, have {} items in "
                  "total, and the limit is {}; shorten the lists or the sweep",
                  inputs_.document.source, variant_count, total, kMaxArraySize));
}

}  // namespace learnsim
