// The registry of gates (dropout rules; see dropout/gate.h). The first entry is the default.
#pragma once

#include "kernels/common/registry.h"
#include "kernels/network/core/dropout/controls.h"
#include "kernels/network/core/dropout/rs.h"
#include "kernels/network/core/dropout/softmax.h"

namespace learnsim::network {

template <DropoutGate... Entries>
using GateRegistry = Registry<Entries...>;

using Gates = GateRegistry<NoGate, BernoulliGate, RsGate, SoftmaxGate, FixedGate>;

inline unsigned get_gate_requirements(int gate) {
  unsigned requirements = 0;
  Gates::visit(gate, [&]<class Gate>(Gate) { requirements = Gate::kRequirements; });
  return requirements;
}

}  // namespace learnsim::network
