// Weight perturbation, as specified in training_config.h. ../backend.h describes the kinds of op
// (per-element function).
//
// Adding σ Z to a layer's weights adds σ Zᵀx to its pre-activations, where x is its input in the
// perturbed pass. So that pass is node perturbation's, with Zᵀx as the noise z, and only the update
// differs. Z is the layer's weight scratch.
#pragma once

#include <cstdint>

#include "kernels/network/layered/estimators/node_perturbation.h"

namespace learnsim::network {

// A 2D op that adds σ times `changes` to a layer's inputs.
struct PerturbInputs {
  ArenaMatrix inputs;
  ArenaMatrix changes;
  float sigma;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    float* input = trial.get_element(inputs, row, column);
    Math::store_floats(Math::load_floats(input) +
                           sigma * Math::load_floats(trial.get_element(changes, row, column)),
                       input);
  }
};

// A 2D op over a single row. It moves the biases' noise from row `fan_in` past the padding.
struct MoveBiasNoise {
  ArenaMatrix noise;
  int fan_in;
  int bias_index;

  template <class Math, class V = typename Math::Value>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*row*/, int column) const {
    const V bias_noise = Math::load_floats(trial.get_element(noise, fan_in, column));
    Math::store_floats(V{}, trial.get_element(noise, fan_in, column));
    Math::store_floats(bias_noise, trial.get_element(noise, bias_index, column));
  }
};

// A 1D op with a single item. It sums the examples' (perturbed loss − loss) / σ.
struct SumCoefficients {
  ArenaOffset<float> coefficients;
  int row_count;
  ArenaOffset<float> total;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int /*item*/) const {
    float sum = 0;
    for (int row = 0; row < row_count; ++row) sum += trial[coefficients][row];
    *trial[total] = sum;
  }
};

// A 2D op over a layer's weights. It calls the update op with that sum times Z as the gradient.
template <class UpdateOp>
struct ApplyWeightNoise {
  UpdateOp update;
  ArenaMatrix weights;
  ArenaMatrix noise;
  ArenaOffset<float> coefficient;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    update.template run<Math>(
        trial, trial.get_element(weights, row, column),
        *trial[coefficient] * Math::load_floats(trial.get_element(noise, row, column)));
  }
};

struct WeightPerturbation : NodePerturbation {
  static constexpr const char* kName = "weight";
  static constexpr EstimatorTraits kTraits = {.default_rate = 0.0001,
                                              .uses_perturbation = true,
                                              .accesses_first_layer_weights = true,
                                              .supplies_weight_gradient = true,
                                              .needs_pre_activations = true,
                                              .needs_unit_scratch = true,
                                              .needs_weight_scratch = true};

  template <class Backend>
  static LEARNSIM_STEP void estimate_output_deltas(const BatchContext<Backend>& batch,
                                                   std::uint32_t step) {
    run_perturbed_pass(batch, step, [&](const Layer& layer, float sigma) {
      if (layer.index > 0) {
        batch.backend.parallel_for_2d(
            PerturbInputs{layer.inputs, batch.layout.layers[layer.index - 1].unit_scratch, sigma},
            batch.row_count, layer.fan_in);
      }
      Layer noise = layer;
      noise.weights = noise.deltas = layer.weight_scratch;
      batch.backend.draw_normals(noise, step, layer.fan_in + 1);
      if (layer.fan_in != layer.bias_index) {
        batch.backend.parallel_for_2d(MoveBiasNoise{noise.weights, layer.fan_in, layer.bias_index},
                                      1, layer.unit_count);
      }
      batch.backend.forward(batch.make_gemm(noise), layer.inputs, layer.deltas);
    });
    batch.backend.parallel_for(
        SumCoefficients{batch.layout.example_scalars, batch.row_count, batch.layout.batch_scalar},
        1);
  }

  template <class Backend, class UpdateOp>
  static LEARNSIM_STEP void apply_gradient(const BatchContext<Backend>& batch, const Layer& layer,
                                           const UpdateOp& update) {
    batch.backend.parallel_for_2d(
        ApplyWeightNoise<UpdateOp>{update, layer.weights, layer.weight_scratch,
                                   batch.layout.batch_scalar},
        layer.bias_index + 1, layer.unit_count);
  }
};

}  // namespace learnsim::network
