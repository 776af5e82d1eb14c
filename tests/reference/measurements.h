// The reference for the layer measurements of kernels/network/core/measurements.h. In the code, `l`
// indexes layers and `b` the examples of a batch.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/reference/learner.h"

namespace learnsim::reference {

inline std::vector<network::LayerMeasurements> measure_layers(const Learner& learner, int phase,
                                                              std::uint32_t first_step,
                                                              network::OutputScale scale) {
  const Perceptron& net = learner.net;
  const int layer_count = net.get_layer_count();
  const Learner::Draws examples = learner.list_examples(phase);
  std::vector<network::LayerMeasurements> layers(layer_count);
  std::vector<Mask> is_dead;
  is_dead.reserve(learner.config.hidden_widths.size());
  for (const int unit_count : learner.config.hidden_widths) is_dead.emplace_back(unit_count, 1);

  for (std::uint32_t step = first_step; step < first_step + network::kMeasuredBatchCount; ++step) {
    for (const network::SampledExample& draw :
         learner.draw_examples(examples, StreamId::kExample, step, network::kDeadUnitBatchSize)) {
      const Example example =
          learner.make_example(learner.training, draw, phase, learner.get_output_factors(scale));
      const Perceptron::ForwardPass pass = net.forward(example);
      for (int l = 0; l < layer_count - 1; ++l) {
        for (int j = 0; j < net.sizes[l + 1]; ++j) {
          if (example.factors[l][j] != 0 &&
              net.compute_derivative(pass.a[l][j]) > network::kMaxDeadDerivative)
            is_dead[l][j] = 0;
        }
      }
    }

    Vector estimate(net.theta.size());
    Vector gradient(net.theta.size());
    for (int b = 0;
         const network::SampledExample& draw : learner.draw_examples(
             examples, StreamId::kExample, step, learner.config.phases[phase].batch_size)) {
      const Mask mask = learner.compute_keep_mask(phase, step, b);
      const Example example =
          learner.make_example(learner.training, draw, phase, {mask.begin(), mask.end()});
      const Perceptron::ForwardPass pass = net.forward(example);
      const Vector estimated =
          RuleReference{learner, net, example, pass, step, b++}.estimate().gradient;
      const Vector exact = net.compute_gradient(pass, net.backward(example, pass));
      for (std::size_t index = 0; index < exact.size(); ++index) {
        estimate[index] += estimated[index];
        gradient[index] += exact[index];
      }
    }
    for (int l = 0; l < layer_count; ++l) {
      net.for_each_weight(l, [&](auto /*i*/, auto /*j*/, auto index) {
        layers[l].estimate_dot_gradient += estimate[index] * gradient[index];
        layers[l].squared_estimate_norm += estimate[index] * estimate[index];
        layers[l].squared_gradient_norm += gradient[index] * gradient[index];
      });
    }
  }

  for (int l = 0; l < layer_count; ++l) {
    net.for_each_weight(l, [&](int i, auto /*j*/, auto index) {
      if (i < net.sizes[l]) layers[l].squared_weight_norm += net.theta[index] * net.theta[index];
    });
    if (l == layer_count - 1) break;
    layers[l].hidden_unit_count = net.sizes[l + 1];
    layers[l].dead_unit_count = static_cast<double>(std::ranges::count(is_dead[l], 1));
  }
  for (network::LayerMeasurements& sums : layers) {
    const network::MetricSettings& metrics = learner.config.metrics;
    if (!metrics.weight_norm) sums.squared_weight_norm = 0;
    if (!metrics.dead_units) sums.hidden_unit_count = sums.dead_unit_count = 0;
    if (!metrics.alignment)
      sums.estimate_dot_gradient = sums.squared_estimate_norm = sums.squared_gradient_norm = 0;
  }
  return layers;
}

}  // namespace learnsim::reference
