// Estimators that send the error back through fixed random weights B, as specified in
// training_config.h. Here δ estimates ∂loss/∂a, a is a layer's pre-activations, and f is the
// activation function. ../backend.h describes the kinds of op (per-element function).
#pragma once

#include <cstdint>

#include "kernels/network/layered/estimators/backpropagation.h"

namespace learnsim::network {

// A 1D op with one item per source and four units. It draws the feedback weights from
// `source_count` deltas to a hidden layer.
struct DrawFeedbackWeights {
  InitializationSettings::Scheme scheme;
  int layer_index;
  int unit_count;
  int source_count;
  ArenaMatrix feedback;
  bool has_row_per_unit;  // if false, `feedback` has a row for each source

  LEARNSIM_INLINE int get_quad_count() const { return ceil_div(unit_count, kWordsPerBlock); }
  int get_item_count() const { return source_count * get_quad_count(); }

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int item) const {
    const int source = item / get_quad_count();
    const int quad = item % get_quad_count();
    const PhiloxBlock words = Math::generate_block(
        trial.get_stream(StreamId::kFeedbackWeights, layer_index), source, quad);
    for (int k = 0; k < kWordsPerBlock; ++k) {
      const int unit = kWordsPerBlock * quad + k;
      if (unit >= unit_count) continue;
      *(has_row_per_unit ? trial.get_element(feedback, unit, source)
                         : trial.get_element(feedback, source, unit)) =
          InitializationSettings{scheme}.compute_weight(unit_count, source_count,
                                                        to_uniform(words.values[k]));
    }
  }
};

// Lillicrap et al. 2016: δ = f′(a) ⊙ (B δ of the next layer). B is the next layer's weight scratch.
struct FeedbackAlignment : EstimatorDefaults {
  static constexpr const char* kName = "feedback-alignment";
  static constexpr EstimatorTraits kTraits = {.needs_weight_scratch = true};

  template <class Backend>
  static void initialize(Backend& backend, const TrainingConfig& config, const StepLayout& layout,
                         const Layer& layer) {
    const Layer& next = layout.layers[layer.index + 1];
    const DrawFeedbackWeights op = {
        config.initialization.scheme, layer.index, layer.unit_count, next.unit_count,
        next.weight_scratch,          true};
    backend.parallel_for(op, op.get_item_count());
  }

  template <class Backend>
  static LEARNSIM_STEP void estimate_hidden_deltas(const BatchContext<Backend>& batch,
                                                   std::uint32_t /*step*/, const Layer& layer) {
    Layer feedback = batch.get_next_layer(layer);
    feedback.weights = feedback.weight_scratch;
    batch.backend.backward_data(batch.make_gemm(feedback), layer);
    batch.backend.reduce_rows(BackpropagateDeltas{batch.make_credit_writer(layer), layer},
                              batch.row_count, layer.unit_count);
  }
};

// A 2D op that copies a matrix.
struct CopyMatrix {
  ArenaMatrix source;
  ArenaMatrix destination;

  template <class Math>
  LEARNSIM_INLINE void run(const TrialArena& trial, int row, int column) const {
    Math::store_floats(Math::load_floats(trial.get_element(source, row, column)),
                       trial.get_element(destination, row, column));
  }
};

// A reduction op over a hidden layer. It multiplies the activation's derivative by B times the
// output deltas, and sums |δ|.
struct ProjectOutputDeltas : ValueCreditWriter {
  ArenaMatrix deltas;
  ArenaMatrix feedback;  // [output][unit]
  ArenaMatrix output_deltas;
  ArenaOffset<BatchExample> examples;

  template <class Math, class V = typename Math::Value>
  LEARNSIM_INLINE V compute_term(const TrialArena& trial, int row, int column) const {
    const OutputRange outputs = trial[examples][row].active_outputs;
    const float* errors = trial.get_element(output_deltas, row);
    V sum = {};
    for (int k = outputs.first; k < outputs.end; ++k)
      sum += errors[k] * Math::load_floats(trial.get_element(feedback, k, column));
    float* derivative = trial.get_element(deltas, row, column);
    const V delta = Math::load_floats(derivative) * sum;
    Math::store_floats(delta, derivative);
    return Math::max(delta, -delta);
  }
};

// Nøkland 2016: δ = f′(a) ⊙ (B δ of the output layer). B is the layer's own weight scratch.
struct DirectFeedbackAlignment : EstimatorDefaults {
  static constexpr const char* kName = "direct-feedback-alignment";
  static constexpr EstimatorTraits kTraits = {.needs_unit_scratch = true,
                                              .needs_output_scratch = true};

  template <class Backend>
  static void initialize(Backend& backend, const TrainingConfig& config,
                         const StepLayout& /*layout*/, const Layer& layer) {
    const DrawFeedbackWeights op = {
        config.initialization.scheme, layer.index,          layer.unit_count,
        config.output_count,          layer.weight_scratch, false};
    backend.parallel_for(op, op.get_item_count());
  }

  // The output layer's update may overwrite its deltas, so they are kept in its unit scratch.
  template <class Backend>
  static LEARNSIM_STEP void estimate_output_deltas(const BatchContext<Backend>& batch,
                                                   std::uint32_t /*step*/) {
    const Layer& layer = batch.get_output_layer();
    batch.backend.parallel_for_2d(CopyMatrix{layer.deltas, layer.unit_scratch}, batch.row_count,
                                  layer.unit_count);
  }

  template <class Backend>
  static LEARNSIM_STEP void estimate_hidden_deltas(const BatchContext<Backend>& batch,
                                                   std::uint32_t /*step*/, const Layer& layer) {
    batch.backend.reduce_rows(
        ProjectOutputDeltas{batch.make_credit_writer(layer), layer.deltas, layer.weight_scratch,
                            batch.get_output_layer().unit_scratch, batch.layout.examples},
        batch.row_count, layer.unit_count);
  }
};

}  // namespace learnsim::network
