// Context-dependent gating (Masse, Grant and Freedman 2018): one random subset of the units for
// each task. It reuses the dropout rule FixedGate, with the task's index as the step of the random
// stream.
#pragma once

#include "kernels/network/core/dropout/controls.h"

namespace learnsim::network {

struct ContextGate : FixedGate {
  static constexpr unsigned kRequirements = kNeedsKeepFraction | kNeedsRanking | kNeedsNoise;
};
static_assert(DropoutGate<ContextGate>);

}  // namespace learnsim::network
