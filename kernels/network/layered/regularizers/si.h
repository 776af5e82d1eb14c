// Synaptic intelligence (SI; Zenke, Poole and Ganguli 2017), as specified in training_config.h.
#pragma once

#include "kernels/network/layered/backend.h"

namespace learnsim::network {

// The path integral ω is this weight's contribution to the decrease in the loss.
template <class Math, class V, class Summation>
LEARNSIM_INLINE void accumulate_path_integral(float* path_integral, V gradient, V weight_change,
                                              Summation summation) {
  summation.template add<Math>(-(gradient * weight_change), path_integral);
}

// A 2D op (a per-element function; see ../backend.h) over a layer's weights. It is equation 5 of
// the paper with ω clamped at 0, because a negative importance would drive a weight without bound
// away from its anchor, its value at the last consolidation.
struct UpdateSiImportance {
  ArenaMatrix weights;
  ParameterStateOffsets state_offsets;
  float damping;

  template <class Math, class V = typename Math::Value>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    float* weight = trial.get_element(weights, row, column);
    const V displacement =
        Math::load_floats(weight) - Math::load_floats(weight + state_offsets.anchor);
    const V importance_increment =
        Math::divide(Math::max(Math::load_floats(weight + state_offsets.path_integral), V{}),
                     displacement * displacement + damping);
    Math::store_floats(Math::load_floats(weight + state_offsets.importance) + importance_increment,
                       weight + state_offsets.importance);
    Math::store_floats(Math::load_floats(weight), weight + state_offsets.anchor);
    Math::store_floats(V{}, weight + state_offsets.path_integral);
  }
};

}  // namespace learnsim::network
