// The exact gradient, by backpropagation: δ = f′(a) ⊙ (W δ of the next layer).
// Here δ is ∂loss/∂a, a is a layer's pre-activations, f is the activation function, and W is the
// next layer's weights. ../backend.h describes the kinds of op (per-element function).
#pragma once

#include <cstdint>

#include "kernels/network/layered/estimators/estimator.h"

namespace learnsim::network {

// A reduction op over a hidden layer. It multiplies the activation's derivative by the gradient
// that backward_data() left in the layer's pre-activations, and sums |δ|.
struct BackpropagateDeltas : ValueCreditWriter {
  Layer layer;

  template <class Math, class V = typename Math::Value>
  LEARNSIM_INLINE V compute_term(const TrialArena& trial, int row, int column) const {
    float* derivative = trial.get_element(layer.deltas, row, column);
    const V delta = Math::load_floats(derivative) *
                    Math::load_floats(trial.get_element(layer.pre_activations, row, column));
    Math::store_floats(delta, derivative);
    return Math::max(delta, -delta);
  }
};

struct Backpropagation : EstimatorDefaults {
  static constexpr const char* kName = "gradient";
  static constexpr EstimatorTraits kTraits = {.supports_ewc = true};

  template <class Backend>
  static LEARNSIM_STEP void estimate_hidden_deltas(const BatchContext<Backend>& batch,
                                                   std::uint32_t /*step*/, const Layer& layer) {
    batch.backend.backward_data(batch.make_gemm(batch.get_next_layer(layer)), layer);
    batch.backend.reduce_rows(BackpropagateDeltas{batch.make_credit_writer(layer), layer},
                              batch.row_count, layer.unit_count);
  }
};

}  // namespace learnsim::network
