// A reference network of any depth, and the gates (dropout rules) of Ozawa, Kohno and Takahashi, in
// double precision and with a full sort. It shares no code with the kernels. RS-Dropout, or "rs",
// is their structured dropout, which ranks units by RS = usage count × (value − reference value).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace learnsim::reference {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;
using Mask = std::vector<int>;

struct Gate {
  std::string name = "none";
  // The fraction of units to keep.
  double keep = 0.5;
  // For the gate "rs": the rank from the top, as a fraction of the units, of the reference value.
  double top = 0.5;
  // Whether the units with the highest scores are dropped, or else kept.
  bool drop_top = true;
  double temperature = 0.1;
};

// Returns the unit indices sorted by ascending score, with ties broken by index.
template <class Real>
std::vector<std::size_t> argsort(const std::vector<Real>& scores) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t j) { return std::pair(scores[j], j); });
  return order;
}

// Computes in the precision of Real, so that a device's ranking can be checked on the device's own
// values.
template <class Real>
Mask choose_mask(const Gate& gate, const std::vector<Real>& values, const std::vector<int>& counts,
                 const Vector& uniforms) {
  const std::size_t unit_count = values.size();
  Mask mask(unit_count, 1);
  if (gate.name == "none") return mask;
  if (gate.name == "bernoulli") {
    for (std::size_t j = 0; j < unit_count; ++j) mask[j] = uniforms[j] < gate.keep ? 1 : 0;
    return mask;
  }
  const auto kept_count = static_cast<std::size_t>(std::round(gate.keep * unit_count));
  std::vector<std::size_t> order;
  bool keep_first = true;
  if (gate.name == "fixed") {
    order = argsort(uniforms);
  } else if (gate.name == "softmax") {
    // The Gumbel top-k trick: the units with the largest V/T + G are a sample without replacement
    // from the softmax. V is a unit's value, T the temperature, and G standard Gumbel noise.
    Vector scores(unit_count);
    for (std::size_t j = 0; j < unit_count; ++j) {
      scores[j] = -(values[j] / gate.temperature - std::log(-std::log(uniforms[j])));
    }
    order = argsort(scores);
    keep_first = !gate.drop_top;
  } else {
    const auto rank = static_cast<std::size_t>(std::ceil(gate.top * unit_count));
    const Real reference = values[argsort(values)[unit_count - rank]];
    // RS-Dropout's score: a unit's usage count times the excess of its value over the reference.
    std::vector<Real> rs_scores(unit_count);
    for (std::size_t j = 0; j < unit_count; ++j) rs_scores[j] = counts[j] * (values[j] - reference);
    order = argsort(rs_scores);
    keep_first = gate.drop_top;
  }
  for (std::size_t position = 0; position < unit_count; ++position) {
    mask[order[position]] =
        (keep_first ? position < kept_count : position >= unit_count - kept_count) ? 1 : 0;
  }
  return mask;
}

// One example as presented to the network.
struct Example {
  Vector x;
  int target;
  // The loss covers the outputs in [first, end).
  int first;
  int end;
  // [hidden layer][unit]: multiplies the unit's output, for dropout, context gating and evaluation
  // scaling.
  Matrix factors;
  Vector real_targets = {};  // [output], in place of `target`, for the loss "regression"

  double get_target(int k) const {
    if (!real_targets.empty()) return first <= k && k < end ? real_targets[k] : 0;
    return k == target ? 1 : 0;
  }
};

// Layer l maps sizes[l] inputs to sizes[l + 1] units. The last layer's units are the outputs.
struct Perceptron {
  std::string activation;
  std::string loss;
  std::vector<int> sizes;
  // All weights and biases, layer by layer, at the offsets that the functions of this struct
  // compute.
  Vector theta = Vector(get_layer_offset(get_layer_count()));

  struct ForwardPass {
    Matrix x;  // [layer][input], with a last input of 1 for the bias
    Matrix a;  // [layer][unit], the pre-activations
    Vector y;  // [output], 0 for inactive outputs
    double loss = 0;
    double distance = 0;       // E, the distance between the active outputs and the target
    double margin = INFINITY;  // the target's logit less the largest other active logit
  };

  int get_layer_count() const { return static_cast<int>(sizes.size()) - 1; }

  std::size_t get_layer_offset(int layer) const {
    std::size_t count = 0;
    for (int l = 0; l < layer; ++l) count += (sizes[l] + 1UL) * sizes[l + 1];
    return count;
  }

  // Calls visit(i, j, index into theta) for the weight from each input i to each unit j.
  template <class Visit>
  void for_each_weight(int layer, const Visit& visit) const {
    const std::size_t first = get_layer_offset(layer);
    const std::size_t input_count = sizes[layer];
    const std::size_t unit_count = sizes[layer + 1];
    for (std::size_t i = 0; i <= input_count; ++i) {
      const bool is_unit_major = layer == get_layer_count() - 1 && i < input_count;
      for (std::size_t j = 0; j < unit_count; ++j) {
        visit(i, j, first + (is_unit_major ? j * input_count + i : i * unit_count + j));
      }
    }
  }

  // `perturbations` is empty, or [layer][unit].
  ForwardPass forward(const Example& example, const Matrix& perturbations = {}) const {
    ForwardPass pass;
    Vector x = example.x;
    for (int l = 0; l < get_layer_count(); ++l) {
      x.push_back(1);
      Vector a = perturbations.empty() ? Vector(sizes[l + 1]) : perturbations[l];
      for_each_weight(l, [&](auto i, auto j, auto index) { a[j] += theta[index] * x[i]; });
      pass.x.push_back(std::exchange(x, {}));
      for (std::size_t j = 0; l < get_layer_count() - 1 && j < a.size(); ++j) {
        x.push_back(apply_activation(a[j]) * example.factors[l][j]);
      }
      pass.a.push_back(a);
    }

    const Vector& logits = pass.a.back();
    double total = 0;
    for (int k = example.first; k < example.end; ++k) total += std::exp(logits[k]);
    pass.y.resize(logits.size());
    double squared_error_sum = 0;
    for (int k = example.first; k < example.end; ++k) {
      pass.y[k] = loss == "regression" ? logits[k]
                  : loss == "squared"  ? sigmoid(logits[k])
                                       : std::exp(logits[k]) / total;
      squared_error_sum += std::pow(pass.y[k] - example.get_target(k), 2);
      if (k != example.target)
        pass.margin = std::min(pass.margin, logits[example.target] - logits[k]);
    }
    pass.loss = loss == "cross-entropy" ? -std::log(pass.y[example.target]) : squared_error_sum / 2;
    pass.distance = std::sqrt(squared_error_sum);
    return pass;
  }

  // Returns δ = ∂loss/∂a for each pre-activation a, indexed by [layer][unit].
  Matrix backward(const Example& example, const ForwardPass& pass) const {
    Matrix deltas(get_layer_count());
    for (int k = 0; const double y : pass.y) {
      const double error = y - example.get_target(k++);
      deltas.back().push_back(loss == "squared" ? error * y * (1 - y) : error);
    }
    for (int l = get_layer_count() - 1; l > 0; --l) {
      Vector sums(sizes[l] + 1);
      for_each_weight(l,
                      [&](auto i, auto j, auto index) { sums[i] += theta[index] * deltas[l][j]; });
      for (int i = 0; i < sizes[l]; ++i) {
        deltas[l - 1].push_back(sums[i] * example.factors[l - 1][i] *
                                compute_derivative(pass.a[l - 1][i]));
      }
    }
    return deltas;
  }

  Vector compute_gradient(const ForwardPass& pass, const Matrix& deltas) const {
    Vector g(theta.size());
    for (int l = 0; l < get_layer_count(); ++l) {
      for_each_weight(l,
                      [&](auto i, auto j, auto index) { g[index] = deltas[l][j] * pass.x[l][i]; });
    }
    return g;
  }

  static double sigmoid(double a) { return 1 / (1 + std::exp(-a)); }

  double apply_activation(double a) const {
    if (activation == "sigmoid") return sigmoid(a);
    if (activation == "linear") return a;
    return activation == "tanh" ? std::tanh(a) : std::max(a, 0.0);
  }

  double compute_derivative(double a) const {
    if (activation == "sigmoid") return std::exp(-a) / std::pow(1 + std::exp(-a), 2);
    if (activation == "tanh") return 1 / std::pow(std::cosh(a), 2);
    return activation == "linear" || a > 0 ? 1 : 0;
  }
};

}  // namespace learnsim::reference
