// Samples units without replacement, with probabilities proportional to exp(V_j / T). The sampled
// units are dropped if drop_top is set, and otherwise kept.
// V_j is the value of unit j (see gate.h), and T is GateSettings::temperature.
#pragma once

#include "kernels/network/core/dropout/gate.h"

namespace learnsim::network {

struct SoftmaxGate {
  static constexpr const char* kName = "softmax";
  static constexpr unsigned kRequirements = kNeedsKeepFraction | kNeedsRanking | kNeedsValues |
                                            kNeedsNoise | kNeedsTemperature | kNeedsUsageScale;

  // The Gumbel-top-k method: the score is the log of an exponential variate with rate exp(V_j / T),
  // so ascending scores give the order of sampling.
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_score(const GateInputs<V>& unit, const GateSettings& settings) {
    return Math::log(-Math::log(unit.uniform)) - unit.value * (1 / settings.temperature);
  }

  static LEARNSIM_INLINE RankSelection get_selection(const GateSettings& settings) {
    return settings.drop_top ? RankSelection{settings.unit_count - settings.kept_count, false}
                             : RankSelection{settings.kept_count, true};
  }
};

}  // namespace learnsim::network
