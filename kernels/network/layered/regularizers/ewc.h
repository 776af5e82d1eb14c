// Online elastic weight consolidation (Kirkpatrick et al. 2017; Schwarz et al. 2018), as specified
// in training_config.h. One example's gradient is input × δ, so the sum of squared gradients over a
// batch is the ordinary weight-gradient GEMM, applied to the squared inputs and squared deltas.
// Here δ is ∂loss/∂(pre-activation), θ is a weight, θ* is its value at the last consolidation, and
// Ω is its importance. ../backend.h describes the kinds of op (per-element function).
#pragma once

#include "kernels/network/layered/backend.h"

namespace learnsim::network {

// A 2D op over a layer's weights: Ω = decay Ω, and θ* = θ.
struct DecayFisher {
  ArenaMatrix weights;
  ParameterStateOffsets state_offsets;
  float decay;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    float* weight = trial.get_element(weights, row, column);
    Math::store_floats(decay * Math::load_floats(weight + state_offsets.importance),
                       weight + state_offsets.importance);
    Math::store_floats(Math::load_floats(weight), weight + state_offsets.anchor);
  }
};

// A 2D op that squares each element of `matrix` in place.
struct SquareElements {
  ArenaMatrix matrix;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    float* entry = trial.get_element(matrix, row, column);
    Math::store_floats(Math::load_floats(entry) * Math::load_floats(entry), entry);
  }
};

}  // namespace learnsim::network
