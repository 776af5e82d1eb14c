// The gate (dropout rule) of RS-Dropout (Ozawa, Kohno and Takahashi, §3). It is named after
// the RS model, a satisficing value function from the study of bandit problems.
#pragma once

#include "kernels/network/core/dropout/gate.h"

namespace learnsim::network {

struct RsGate {
  static constexpr const char* kName = "rs";
  static constexpr unsigned kRequirements =
      kNeedsKeepFraction | kNeedsRanking | kNeedsValues | kNeedsReference | kNeedsUsageScale;

  // The paper's equation 6: RS_j = N_j (V_j − R), where N_j is the usage count of unit j, V_j is
  // its value and R is the reference value (see gate.h).
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_score(const GateInputs<V>& unit,
                                         const GateSettings& /*settings*/) {
    return unit.usage_count * (unit.value - unit.reference);
  }

  static LEARNSIM_INLINE RankSelection get_selection(const GateSettings& settings) {
    return settings.drop_top ? RankSelection{settings.kept_count, true}
                             : RankSelection{settings.unit_count - settings.kept_count, false};
  }
};

}  // namespace learnsim::network
