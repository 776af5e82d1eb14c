// The contract of a gradient estimator, which supplies the deltas δ = ∂loss/∂a in part 4 of a
// training step (training_config.h), where a is a unit's pre-activation. Use backpropagation.h as
// the starting point for a new estimator.
//
// An estimator is a stateless struct that derives from EstimatorDefaults and is listed in
// ../estimators.h. Its functions launch ops (per-element functions) on the back end (../backend.h),
// so the same code serves every engine. They run on the host or, in the fused GPU engine, inside a
// kernel, so templates must be marked LEARNSIM_STEP and other functions LEARNSIM_INLINE, and they
// cannot use the standard library's containers or algorithms. In each step, after the forward pass:
//
//   1. estimate_output_deltas(batch, step) is called once. On entry, the output layer's deltas are
//      exact, and each hidden layer's deltas hold the activation's derivative times the dropout and
//      context masks.
//   2. estimate_hidden_deltas(batch, step, layer) is called for each hidden layer, from last to
//      first. The next layer's deltas are final, and its weights are not yet updated. The function
//      must write δ to layer.deltas with a reduction op that derives from ValueCreditWriter,
//      which also stores the sum of |δ| from which the dropout gates estimate each unit's
//      importance.
//
// The engine then multiplies each layer's deltas by its inputs and applies the optimizer, which may
// overwrite those deltas. An estimator must not carry values from one step to the next in its
// buffers, because Trainer::read_state() does not save them. It may keep constants there, which
// initialize() writes. It may access the first layer's
// weights, directly or through a product, only if its traits say so.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/network/layered/step_config.h"
#include "kernels/network/layered/training_ops.h"

namespace learnsim::network {

// What the host and the memory layout need to know about an estimator.
struct EstimatorTraits {
  // The default of the experiment key `rate`. If empty, the optimizer's default applies.
  std::optional<double> default_rate = {};
  // Whether it reads TrainingConfig::perturbation: the keys `sigma`, `decay_time`, `adapt_rate`.
  bool uses_perturbation = false;
  // Whether penalty = "ewc" (elastic weight consolidation) is allowed. Its Fisher information
  // always comes from backpropagation.
  bool supports_ewc = false;
  // If true, it runs only on the layered engine. The others apply the first layer's weight updates
  // once per block of steps.
  bool accesses_first_layer_weights = false;
  // If true, its apply_gradient(batch, layer, update op) replaces the back end's
  // backward_weights(). It must then set accesses_first_layer_weights too.
  bool supplies_weight_gradient = false;

  // Extra buffers, which are allocated for each layer.
  bool needs_pre_activations = false;  // Layer::outputs does not alias Layer::pre_activations
  bool needs_unit_scratch = false;     // Layer::unit_scratch
  bool needs_weight_scratch = false;   // Layer::weight_scratch
  bool needs_output_scratch = false;   // instead, a hidden layer's weight_scratch is [output][unit]
};

// One batch on one back end: the first `row_count` examples of the layout.
template <class Backend>
struct BatchContext {
  Backend& backend;
  const StepConfig& config;
  const StepLayout& layout;
  int row_count;
  bool has_example_masks = false;  // whether each example has its own dropout mask

  LEARNSIM_INLINE LayerRange get_hidden_layers() const {
    return {layout.layers.begin(), layout.layers.end() - 1};
  }
  LEARNSIM_INLINE const Layer& get_output_layer() const { return layout.layers.back(); }
  LEARNSIM_INLINE const Layer& get_next_layer(const Layer& layer) const {
    return layout.layers[layer.index + 1];
  }

  // The dropout mask of a hidden layer, as [example][unit].
  LEARNSIM_INLINE ArenaMatrix get_masks(const Layer& layer) const {
    return has_example_masks ? layer.masks : ArenaMatrix{layer.step_mask, 0};
  }
  LEARNSIM_INLINE LayerGemm make_gemm(const Layer& layer) const {
    return {layer, row_count, config.tensor_cores};
  }
  // Returns the base-class part of the op that writes the deltas of `layer`.
  LEARNSIM_INLINE ValueCreditWriter make_credit_writer(const Layer& layer) const {
    return {layout.scaled_squared_errors,
            layout.layers[layer.index > 0 ? layer.index - 1 : 0].value_credits, layer.index > 0};
  }
};

// The optional members of an estimator. An estimator redeclares those that it needs to change.
struct EstimatorDefaults {
  static constexpr EstimatorTraits kTraits = {};

  // Called on the host for each hidden layer, before the first step.
  template <class Backend>
  static void initialize(Backend& /*backend*/, const TrainingConfig& /*config*/,
                         const StepLayout& /*layout*/, const Layer& /*layer*/) {}

  // Multiplies the phase's rate at `step`.
  static LEARNSIM_INLINE double get_rate_factor(const StepConfig& /*config*/,
                                                std::uint32_t /*step*/) {
    return 1;
  }

  template <class Backend>
  static LEARNSIM_STEP void estimate_output_deltas(const BatchContext<Backend>& /*batch*/,
                                                   std::uint32_t /*step*/) {}
};

// A placeholder for any back end in the concept below, which checks signatures only.
struct BackendArchetype;

template <class T>
concept GradientEstimator =
    requires(const BatchContext<BackendArchetype>& batch, const StepConfig& config,
             const Layer& layer, std::uint32_t step) {
      { T::kName } -> std::convertible_to<std::string_view>;  // the value of the key `rule`
      { T::kTraits } -> std::convertible_to<EstimatorTraits>;
      { T::get_rate_factor(config, step) } -> std::same_as<double>;
      T::estimate_output_deltas(batch, step);
      T::estimate_hidden_deltas(batch, step, layer);
    };

}  // namespace learnsim::network
