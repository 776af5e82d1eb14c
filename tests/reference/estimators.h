// The reference for the rules that replace backpropagation, each as published. In the code, `l`
// indexes layers, `b` the examples of a batch, and δ is the gradient of the loss with respect to a
// pre-activation.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

#include "kernels/network/layered/estimators.h"
#include "tests/reference/sampler.h"

namespace learnsim::reference {

// The half-width of the uniform distribution of a layer's initial weights, before any scale.
inline double get_weight_bound(network::InitializationSettings::Scheme scheme, double fan_in,
                               double fan_out) {
  using enum network::InitializationSettings::Scheme;
  const double variance = scheme == kHe       ? 2 / fan_in
                          : scheme == kXavier ? 2 / (fan_in + fan_out)
                                              : 1 / (3 * fan_in);
  return std::sqrt(3 * variance);
}

// One example's estimate of its loss's gradient.
struct Estimate {
  Matrix deltas;    // [layer][unit]
  Vector gradient;  // like Perceptron::theta
};

// Applies a rule to one example, whose unperturbed forward pass is `pass`.
struct RuleReference {
  const ReferenceSampler& sampler;
  const Perceptron& net;
  const Example& example;
  const Perceptron::ForwardPass& pass;
  std::uint32_t step;
  int b;

  Estimate estimate() const {
    const std::string_view rule = network::Estimators::get_names()[sampler.config.estimator];
    if (rule == "weight") return perturb_weights();
    Matrix deltas = rule == "node" ? perturb_nodes() : net.backward(example, pass);
    if (rule.ends_with("feedback-alignment")) feed_back(rule.starts_with("direct"), deltas);
    return {deltas, net.compute_gradient(pass, deltas)};
  }

 private:
  double get_variance() const {
    const network::PerturbationSettings& settings = sampler.config.perturbation;
    return std::pow(settings.sigma, 2) * std::exp(-(step / settings.decay_time));
  }

  // Returns σ times the normal in row `row` and column j of layer l's noise.
  double draw_noise(int l, std::size_t row, std::size_t j) const {
    const int row_size = (net.sizes[l + 1] + 3) / 4 * 4;
    return std::sqrt(get_variance()) *
           generate_normal(sampler.get_stream(StreamId::kPerturbation, l), step,
                           static_cast<int>(row_size * row + j));
  }

  // Returns (E_perturbed − E) ξ / σ² for the units that the example uses, and 0 for the others.
  Matrix correlate(Matrix xi, double perturbed_loss) const {
    for (int l = 0; l < net.get_layer_count(); ++l) {
      for (int j = 0; j < net.sizes[l + 1]; ++j) {
        const bool is_active = l < net.get_layer_count() - 1
                                   ? example.factors[l][j] != 0
                                   : j >= example.first && j < example.end;
        xi[l][j] *= is_active ? (perturbed_loss - pass.loss) / get_variance() : 0;
      }
    }
    return xi;
  }

  // Node perturbation (Cho, Katahira and Okada) has ΔW = −η (E_NP − E) ξ xᵀ. Here η is the learning
  // rate, x the layer's input, ξ a perturbation of the pre-activations with variance σ², and E_NP
  // and E the losses with and without it. The configured rate is ησ², so (E_NP − E) ξ / σ² is δ.
  Matrix perturb_nodes() const {
    Matrix xi(net.get_layer_count());
    for (int l = 0; l < net.get_layer_count(); ++l) {
      for (int j = 0; j < net.sizes[l + 1]; ++j) xi[l].push_back(draw_noise(l, b, j));
    }
    return correlate(xi, net.forward(example, xi).loss);
  }

  // Weight perturbation (Werfel, Xie and Seung 2005) has ΔW = −η (E_WP − E) Ξ, where Ξ perturbs
  // every weight and bias. The deltas serve only the unit values.
  Estimate perturb_weights() const {
    Perceptron perturbed = net;
    Vector noise(net.theta.size());
    for (int l = 0; l < net.get_layer_count(); ++l) {
      net.for_each_weight(l, [&](auto i, auto j, auto index) {
        perturbed.theta[index] += noise[index] = draw_noise(l, i, j);
      });
    }
    const Perceptron::ForwardPass perturbed_pass = perturbed.forward(example);
    Matrix xi;
    for (int l = 0; l < net.get_layer_count(); ++l) {
      xi.emplace_back(net.sizes[l + 1]);
      net.for_each_weight(l, [&](auto i, auto j, auto index) {
        xi[l][j] += noise[index] * perturbed_pass.x[l][i];
      });
    }
    for (double& entry : noise) entry *= (perturbed_pass.loss - pass.loss) / get_variance();
    return {correlate(std::move(xi), perturbed_pass.loss), std::move(noise)};
  }

  // Replaces the hidden layers' deltas by f′(a) ⊙ (B δ), where δ is the next layer's (Lillicrap et
  // al. 2016) or, if `is_direct`, the output layer's (Nøkland 2016).
  void feed_back(bool is_direct, Matrix& deltas) const {
    for (int l = net.get_layer_count() - 2; l >= 0; --l) {
      const Vector& source = is_direct ? deltas.back() : deltas[l + 1];
      const double bound = get_weight_bound(sampler.config.initialization.scheme, net.sizes[l + 1],
                                            static_cast<double>(source.size()));
      for (int j = 0; j < net.sizes[l + 1]; ++j) {
        double sum = 0;
        for (std::size_t k = 0; k < source.size(); ++k) {
          const double u =
              generate_uniform(sampler.get_stream(StreamId::kFeedbackWeights, l), k, j);
          sum += bound * (2 * u - 1) * source[k];
        }
        deltas[l][j] = sum * example.factors[l][j] * net.compute_derivative(pass.a[l][j]);
      }
    }
  }
};

}  // namespace learnsim::reference
