// The gates (dropout rules; see gate.h) that serve as experimental controls. They do not depend on
// the units' values.
#pragma once

#include "kernels/network/core/dropout/gate.h"

namespace learnsim::network {

struct NoGate {
  static constexpr const char* kName = "none";
  static constexpr unsigned kRequirements = 0;

  template <class Math, class V>
  static LEARNSIM_INLINE V compute_score(const GateInputs<V>& /*unit*/,
                                         const GateSettings& /*settings*/) {
    return V{} - 1.0F;
  }
};

struct BernoulliGate {
  static constexpr const char* kName = "bernoulli";
  static constexpr unsigned kRequirements = kNeedsKeepFraction | kNeedsNoise;

  template <class Math, class V>
  static LEARNSIM_INLINE V compute_score(const GateInputs<V>& unit, const GateSettings& settings) {
    return unit.uniform - settings.keep_fraction;
  }
};

// Keeps the same random subset of units at every step.
struct FixedGate {
  static constexpr const char* kName = "fixed";
  static constexpr unsigned kRequirements =
      kNeedsKeepFraction | kNeedsRanking | kNeedsFrozenNoise | kNeedsUsageScale;

  template <class Math, class V>
  static LEARNSIM_INLINE V compute_score(const GateInputs<V>& unit,
                                         const GateSettings& /*settings*/) {
    return unit.uniform;
  }

  static LEARNSIM_INLINE RankSelection get_selection(const GateSettings& settings) {
    return {settings.kept_count, true};
  }
};

}  // namespace learnsim::network
