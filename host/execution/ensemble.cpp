#include "host/execution/ensemble.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace learnsim {
namespace {

std::optional<std::int64_t> find_last_step(const Simulator& simulator) {
  for (const Column& column : simulator.get_columns() | std::views::reverse) {
    if (column.step) return column.step;
  }
  return std::nullopt;
}

}  // namespace

Ensemble::Ensemble(std::vector<const Simulator*> variants, std::size_t baseline_index,
                   std::uint64_t seed, SaveOptions save_options)
    : variants_(std::move(variants)),
      baseline_index_(baseline_index),
      seed_(seed),
      save_options_(save_options),
      pairs_(variants_.size()) {
  if (size() == 1) return;
  std::map<std::pair<std::optional<std::int64_t>, std::string_view>, std::size_t> column_indices;
  for (std::size_t index = 0; const Column& column : get_variant(baseline_index).get_columns()) {
    if (column.direction != MetricDirection::kNotCompared)
      column_indices[{column.step, column.metric}] = index;
    ++index;
  }
  for (const Simulator* simulator : variants_) last_steps_.push_back(find_last_step(*simulator));
  for (std::size_t variant_index = 0; variant_index < size(); ++variant_index) {
    if (variant_index == baseline_index) continue;
    const std::vector<Column>& columns = get_variant(variant_index).get_columns();
    const auto add_pair = [&](std::size_t index, std::optional<std::int64_t> baseline_step) {
      const auto match = column_indices.find({baseline_step, columns[index].metric});
      if (match == column_indices.end()) return;
      pairs_[variant_index].push_back(
          {match->second, index, columns[index].direction != MetricDirection::kHigherIsBetter});
    };
    for (std::size_t index = 0; index < columns.size(); ++index) {
      add_pair(index, columns[index].step);
    }
    if (last_steps_[variant_index] == last_steps_[baseline_index]) continue;
    for (std::size_t index = 0; index < columns.size(); ++index) {
      if (columns[index].step == last_steps_[variant_index])
        add_pair(index, last_steps_[baseline_index]);
    }
  }
}

bool Ensemble::is_final(std::size_t variant_index, const Statistics::ColumnPair& pair) const {
  return variants_[variant_index]->get_columns()[pair.variant].step == last_steps_[variant_index] &&
         variants_[baseline_index_]->get_columns()[pair.baseline].step ==
             last_steps_[baseline_index_];
}

bool Ensemble::is_aligned(std::size_t variant_index, const Statistics::ColumnPair& pair) const {
  return variants_[variant_index]->get_columns()[pair.variant].step ==
         variants_[baseline_index_]->get_columns()[pair.baseline].step;
}

double Ensemble::count_trial_steps(std::size_t variant_index, const TrialSet& trial_set) const {
  return static_cast<double>(trial_set.size()) *
         static_cast<double>(variants_[variant_index]->get_step_count());
}

double Ensemble::count_trial_steps(std::span<const TrialSet> by_variant) const {
  double steps = 0;
  for (std::size_t index = 0; index < size(); ++index)
    steps += count_trial_steps(index, by_variant[index]);
  return steps;
}

TrialRange Ensemble::get_saved_range(TrialRange range) const {
  return {range.first, std::clamp(save_options_.trial_count, range.first, range.end)};
}

TrialRequest Ensemble::make_request(TrialRange range) const {
  return {seed_, static_cast<std::uint32_t>(range.first), range.size(),
          save_options_.include_weights ? get_saved_range(range).size() : 0};
}

}  // namespace learnsim
