// Helpers that build a Study from TOML text and look up its results.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "host/study/study.h"

namespace learnsim {

inline Study parse_study(const std::string& toml,
                         const DatasetCache& dataset_cache = DatasetCache()) {
  return Study(parse_experiment(toml, "test.toml", {}, get_schemas()), dataset_cache);
}

inline const Summary& get_curve_summary(const VariantResults& variant, std::string_view metric,
                                        std::int64_t step) {
  for (const CurvePoint& point : variant.curve) {
    if (point.metric == metric && point.step == step) return point.summary;
  }
  throw std::out_of_range(fmt::format("the curve has no metric {} at step {}", metric, step));
}

inline const Summary& get_measure_summary(const VariantResults& variant, std::string_view name) {
  for (const Measure& candidate : variant.measures) {
    if (candidate.name == name) return candidate.summary;
  }
  throw std::out_of_range(fmt::format("the variant has no measure named {}", name));
}

// In the result, column c of trial i is at index c * trials.count + i.
inline std::vector<double> simulate_records(const Simulator& simulator, const TrialRequest& trials,
                                            const Device& device) {
  Progress progress;
  return simulator.simulate(trials, device, progress).download();
}

}  // namespace learnsim
