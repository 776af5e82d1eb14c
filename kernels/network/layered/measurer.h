// Implements Trainer::measure() on a back end of the layered engine. core/measurements.h defines
// the quantities.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/network/layered/batch_pass.h"
#include "kernels/network/layered/sampling_ops.h"

namespace learnsim::network {

// The sums of each layer in ArenaLayout::measured_sums.
enum MeasuredSum {
  kSquaredWeightNorm,
  kLiveUnitCount,
  kEstimateDotGradient,
  kSquaredEstimateNorm,
  kSquaredGradientNorm,
};
static_assert(kSquaredGradientNorm + 1 == kMeasuredSumsPerLayer);

// Returns each trial's online scores, which it resets, and the sums that LayerMeasurer has
// computed.
template <LayeredBackend Backend>
std::vector<Measurements> take_measurements(Backend& backend, const MetricSettings& metrics,
                                            const ArenaLayout& layout, int trial_count) {
  std::vector<Measurements> measurements(trial_count);
  const auto diverged = backend.copy_to_host(layout.diverged, 1, 0, trial_count);
  const auto online_scores = backend.copy_to_host(layout.online_scores, 1, 0, trial_count);
  backend.parallel_for(ClearArray<OnlineScores>{layout.online_scores}, 1);
  for (int trial = 0; trial < trial_count; ++trial)
    measurements[trial] = {online_scores[trial], diverged[trial] != 0};
  if (!metrics.has_layer_measurements()) return measurements;

  const std::vector<double> all_sums = backend.copy_to_host(
      layout.measured_sums, kMeasuredSumsPerLayer * layout.layers.count, 0, trial_count);
  const double* sums = all_sums.data();
  for (Measurements& trial : measurements) {
    for (const Layer& layer : layout.layers) {
      const bool has_dead_units = metrics.dead_units && &layer != &layout.layers.back();
      const double unit_count = has_dead_units ? layer.unit_count : 0;
      trial.layers.push_back({sums[kSquaredWeightNorm], unit_count,
                              unit_count - sums[kLiveUnitCount], sums[kEstimateDotGradient],
                              sums[kSquaredEstimateNorm], sums[kSquaredGradientNorm]});
      sums += kMeasuredSumsPerLayer;
    }
  }
  return measurements;
}

// The arena must hold the current weights, and each layer's step_mask its evaluation scale.
template <LayeredBackend Backend>
struct LayerMeasurer {
  void compute_sums(std::uint32_t step) {
    backend.parallel_for(ClearArray<double>{layout.measured_sums},
                         kMeasuredSumsPerLayer * layout.layers.count);
    if (config.metrics.weight_norm) {
      for (const Layer& layer : layout.layers)
        add_dot_product(layer, layer.fan_in, 0, 0, kSquaredWeightNorm);
    }
    // Alignment comes last, because the gates overwrite the evaluation scales.
    if (config.metrics.dead_units) count_live_units(step);
    for (int batch = 0; config.metrics.alignment && batch < kMeasuredBatchCount; ++batch)
      add_gradient_products(step + batch);
  }

  Backend& backend;
  StepConfig config;
  const ArenaLayout& layout;
  FeaturePointers features;
  DrawBatch draw_op;  // draws from the phase with replacement
  int batch_size;
  const PollCallback& poll;

 private:
  void draw_batch(std::uint32_t step, int row_count) {
    poll();
    draw_op.step = step;
    draw_op.new_example_count = row_count;
    backend.parallel_for(draw_op, row_count);
  }

  ArenaOffset<float> get_terms(const Layer& layer) const {
    const ArenaMatrix& terms = layout.measured_terms;
    return {terms.origin.offset + layer.index * terms.stride * std::ptrdiff_t{sizeof(float)}};
  }

  void add_terms(const Layer& layer, int term_count, MeasuredSum sum) {
    backend.parallel_for(AccumulateTerms{get_terms(layer), term_count, layout.measured_sums,
                                         kMeasuredSumsPerLayer * layer.index + sum},
                         1);
  }

  void add_dot_product(const Layer& layer, int row_count, std::ptrdiff_t first_offset,
                       std::ptrdiff_t second_offset, MeasuredSum sum) {
    backend.reduce_rows(
        ComputeRowProducts{layer.weights, first_offset, second_offset, get_terms(layer)}, row_count,
        layer.unit_count);
    add_terms(layer, row_count, sum);
  }

  void count_live_units(std::uint32_t step) {
    static_assert(kDeadUnitBatchSize <= Backend::kEvaluationBatchSize);
    const LayerRange hidden_layers = {layout.layers.begin(), &layout.layers.back()};
    for (const Layer& layer : hidden_layers)
      backend.parallel_for(ClearArray<float>{get_terms(layer)}, layer.unit_count);
    for (int batch = 0; batch < kMeasuredBatchCount; ++batch) {
      draw_batch(step + batch, kDeadUnitBatchSize);
      BatchPass(backend, config, layout, features, kDeadUnitBatchSize).compute_derivatives();
      for (const Layer& layer : hidden_layers) {
        backend.parallel_for_2d(
            MarkLiveUnits{layer.deltas, layer.step_mask, kDeadUnitBatchSize, get_terms(layer)}, 1,
            layer.unit_count);
      }
    }
    for (const Layer& layer : hidden_layers) add_terms(layer, layer.unit_count, kLiveUnitCount);
  }

  void add_gradient_products(std::uint32_t step) {
    const auto store_gradient = [&](const StepConfig& step_config, std::ptrdiff_t offset) {
      backend.parallel_for(ClearArray<float>{{offset * std::ptrdiff_t{sizeof(float)}}},
                           static_cast<int>(layout.parameter_count));
      BatchPass(backend, step_config, layout, features, batch_size).add_gradient(step, offset);
    };
    StepConfig exact_config = config;
    exact_config.estimator = Estimators::find_index(Backpropagation::kName);
    const std::ptrdiff_t estimate = layout.estimate_offset;
    const std::ptrdiff_t gradient = layout.gradient_offset;
    draw_batch(step, batch_size);
    store_gradient(config, estimate);
    store_gradient(exact_config, gradient);
    for (const Layer& layer : layout.layers) {
      add_dot_product(layer, layer.bias_index + 1, estimate, gradient, kEstimateDotGradient);
      add_dot_product(layer, layer.bias_index + 1, estimate, estimate, kSquaredEstimateNorm);
      add_dot_product(layer, layer.bias_index + 1, gradient, gradient, kSquaredGradientNorm);
    }
  }
};

}  // namespace learnsim::network
