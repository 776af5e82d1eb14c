// The points of the sweep that each [[variant]] section runs, after the overrides.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "host/config/inputs.h"

namespace learnsim {

// A point of the sweep, without the keys that an override sets.
struct EffectiveSweepPoint {
  const Assignments* assignments;
  std::vector<Value> values;
  std::vector<std::string> labels;
};

using EffectiveSweepAxis = std::vector<EffectiveSweepPoint>;

// Returns a part of a variant's name, such as "sigma=0.1".
std::string format_sweep_label(const ExperimentInputs& inputs, KeyAddress address,
                               const Value& value);

class EffectiveSweep {
 public:
  using Combination = std::vector<const EffectiveSweepPoint*>;

  // Throws InputError if the sweep gives too many variants, phases or items of lists. `inputs` must
  // outlive the sweep.
  explicit EffectiveSweep(const ExperimentInputs& inputs);

  // Returns every combination of one point from each axis of the section `variant`. The last axis
  // varies fastest.
  std::vector<Combination> list_combinations(std::size_t variant);

 private:
  std::vector<const EffectiveSweepAxis*> get_axes(std::size_t variant);
  double count_combinations(std::size_t variant);
  void check_variant_count();
  void check_list_sizes();

  const ExperimentInputs& inputs_;
  // Sections that have the same points share an axis.
  std::map<const std::vector<SweepPoint>*, EffectiveSweepAxis> axes_by_points_;
};

}  // namespace learnsim
