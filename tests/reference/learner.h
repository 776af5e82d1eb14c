// The reference implementation of one trial of kernels/network/core/training_config.h. It processes
// one example at a time, in double precision, with each method exactly as published. From the
// kernels it uses only CusumDetector and the names in the registries. check_with_torch.py compares
// it with PyTorch.
// A gate is a dropout rule, and EWC is elastic weight consolidation. In the code, `l` indexes
// layers, `b` the examples of a batch, and `g` is a gradient of the loss.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "kernels/network/core/activations.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/losses.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/core/trainer.h"
#include "tests/reference/estimators.h"

namespace learnsim::reference {

class Learner : public ReferenceSampler {
 public:
  // The counts are indexed by [task][class] and the loss by [task], as in network::Scores.
  struct Scores {
    std::vector<int> min_correct;  // images that are correct by more than `margin`
    std::vector<int> max_correct;  // images that are correct, or wrong by less than `margin`
    Vector loss;
  };

  explicit Learner(ReferenceSampler sampler)
      : ReferenceSampler(std::move(sampler)),
        net(make_initial_network()),
        counts(config.get_hidden_unit_count()),
        optimizer(network::Optimizers::get_names()[config.optimizer.kind]),
        m_(net.theta.size()),
        v_(m_),
        importance_(m_),
        anchor_(net.theta),
        path_integral_(m_) {
    for (int l = 0; const int unit_count : config.hidden_widths) {
      const Vector initial_values =
          generate_uniforms(get_stream(StreamId::kInitialValues, l++), 0, unit_count);
      values.insert(values.end(), initial_values.begin(), initial_values.end());
    }
  }

  // Returns the optimizer and penalty state, in the order of
  // network::NetworkState::parameter_state.
  std::vector<Vector*> get_state() {
    std::vector<Vector*> arrays;
    if (optimizer == "adam" || (optimizer == "sgd" && config.optimizer.momentum != 0)) {
      arrays.push_back(&m_);
    }
    if (optimizer != "sgd") arrays.push_back(&v_);
    if (config.penalty.kind != Kind::kNone) arrays.insert(arrays.end(), {&importance_, &anchor_});
    if (config.penalty.kind == Kind::kSi) arrays.push_back(&path_integral_);
    return arrays;
  }

  // Returns the mask of kept units, concatenated over the layers, for example `b` of the batch.
  // The unit values are ranked in single precision. Only Bernoulli dropout (Srivastava et al. 2014)
  // differs between examples.
  Mask compute_keep_mask(int phase, std::uint32_t step, int b = 0) const {
    const std::string name(network::Gates::get_names()[config.phases[phase].gate]);
    Mask mask;
    for (int l = 0; const network::GateSettings& settings : config.phases[phase].gate_settings) {
      const int first = static_cast<int>(mask.size());
      const int unit_count = config.hidden_widths[l];
      const int draw_offset = name == "bernoulli" ? (unit_count + 3) / 4 * 4 * b : 0;
      Vector noise(unit_count);
      for (int j = 0; j < unit_count; ++j) {
        noise[j] = generate_uniform(get_stream(StreamId::kGate, l), name == "fixed" ? 0 : step,
                                    draw_offset + j);
      }
      const Mask layer = choose_mask(
          {name, settings.keep_fraction, (settings.reference_rank - 0.5) / unit_count,
           settings.drop_top, settings.temperature},
          std::vector<float>(values.begin() + first, values.begin() + first + unit_count),
          {counts.begin() + first, counts.begin() + first + unit_count}, noise);
      mask.insert(mask.end(), layer.begin(), layer.end());
      ++l;
    }
    return mask;
  }

  // `mask` is the mask of the batch's first example.
  void train_step(int phase, std::uint32_t step, const Mask& mask) {
    const Draws draws = sample_batch(phase, step);
    const double example_weight = 1.0 / static_cast<double>(draws.size());
    Vector g(net.theta.size());
    Vector credits(values.size());
    double distance = 0;
    for (int b = 0; const network::SampledExample& draw : draws) {
      const Mask example_mask = b == 0 ? mask : compute_keep_mask(phase, step, b);
      const Example input_example =
          make_example(training, draw, phase, {example_mask.begin(), example_mask.end()});
      const Perceptron::ForwardPass pass = net.forward(input_example);
      if (b < std::ssize(draws) - (phase > 0 ? config.replay.batch_size : 0))
        online_examples.emplace_back(pass.margin, pass.loss);
      const auto [deltas, gradient] =
          RuleReference{*this, net, input_example, pass, step, b}.estimate();
      for (std::size_t index = 0; const double contribution : gradient)
        g[index++] += example_weight * contribution;
      for (std::size_t j = 0;
           const double contribution : compute_credits(pass, deltas, draw.task)) {
        credits[j++] += example_weight * contribution;
      }
      distance += example_weight * pass.distance;
      ++b;
    }

    for (std::size_t j = 0; j < values.size(); ++j) {
      counts[j] += mask[j];
      if (mask[j] == 0 && config.value_settings.dropped == network::DroppedValue::kHold) continue;
      const bool is_observed =
          mask[j] == 1 || config.value_settings.dropped == network::DroppedValue::kObserve;
      values[j] += config.value_settings.alpha * ((is_observed ? credits[j] : 0) - values[j]);
    }

    double rate = config.phases[phase].rate * get_schedule_factor(config.phases[phase], step);
    rate *= detector.observe(static_cast<float>(distance), step, config.detector);
    if (!config.perturbation.adapt_rate) rate *= std::exp(-(step / config.perturbation.decay_time));
    for (std::size_t index = 0; index < g.size(); ++index) {
      double& theta = net.theta[index];
      // EWC's penalty has a factor of ½, and that of synaptic intelligence does not.
      const double penalty_gradient = (config.penalty.kind == Kind::kSi ? 2.0 : 1.0) *
                                      config.penalty.strength * importance_[index] *
                                      (theta - anchor_[index]);
      const double change =
          -rate * compute_update_direction(
                      index, g[index] + penalty_gradient + config.optimizer.weight_decay * theta,
                      step + 1.0);
      theta += change;
      path_integral_[index] -= g[index] * change;
    }
  }

  // Online EWC (Schwarz et al. 2018), and synaptic intelligence (Zenke, Poole and Ganguli 2017).
  void consolidate(int phase, network::OutputScale scale) {
    const network::PenaltySettings& penalty = config.penalty;
    if (penalty.kind == Kind::kEwc) {
      for (double& importance : importance_) importance *= penalty.decay;
      const Draws draws =
          shuffle_items(list_examples(phase), StreamId::kFisher, phase, penalty.sample_count);
      for (const network::SampledExample& draw : draws) {
        const Example input_example =
            make_example(training, draw, phase, get_output_factors(scale));
        const Perceptron::ForwardPass pass = net.forward(input_example);
        for (std::size_t index = 0;
             const double g : net.compute_gradient(pass, net.backward(input_example, pass))) {
          importance_[index++] += g * g / static_cast<double>(draws.size());
        }
      }
    }
    for (std::size_t index = 0; penalty.kind == Kind::kSi && index < path_integral_.size();
         ++index) {
      importance_[index] += std::max(std::exchange(path_integral_[index], 0), 0.0) /
                            (std::pow(net.theta[index] - anchor_[index], 2) + penalty.damping);
    }
    anchor_ = net.theta;
  }

  Scores evaluate(int phase, network::OutputScale scale, double margin) const {
    Scores scores;
    for (int task = 0; task < std::ssize(config.tasks); ++task) {
      const network::OutputRange active_outputs = config.phases[phase].active_outputs[task];
      scores.loss.push_back(0);
      for (int label = 0; label < std::ssize(config.tasks[task].targets); ++label) {
        scores.min_correct.push_back(0);
        scores.max_correct.push_back(0);
        const int target = config.tasks[task].targets[label];
        if (target == network::kNotInTask || active_outputs.first == active_outputs.end) continue;
        for (auto i = evaluation.class_starts[label]; i < evaluation.class_starts[label + 1]; ++i) {
          const auto pass = net.forward(
              make_example(evaluation, {i, label, task}, phase, get_output_factors(scale)));
          scores.min_correct.back() += pass.margin > margin ? 1 : 0;
          scores.max_correct.back() += pass.margin > -margin ? 1 : 0;
          scores.loss.back() += pass.loss;
        }
      }
    }
    return scores;
  }

  Vector get_output_factors(network::OutputScale scale) const {
    Vector result;
    for (const double count : counts) result.push_back(scale.factor * (scale.by_usage ? count : 1));
    return result;
  }

  Perceptron net;
  // Each hidden unit's value: the moving average of its credit.
  Vector values;
  // For each hidden unit, the number of steps in which the gate kept it.
  std::vector<int> counts;
  network::CusumDetector detector;
  std::string optimizer;
  // The margin and the loss of each example that has been learnt, other than by replay.
  std::vector<std::pair<double, double>> online_examples;

 private:
  using Kind = network::PenaltySettings::Kind;

  Perceptron make_initial_network() const {
    std::vector<int> sizes = config.hidden_widths;
    sizes.insert(sizes.begin(), config.inputs.get_input_count());
    sizes.push_back(config.output_count);
    Perceptron initial_net = {
        std::string(network::Activations::get_names()[config.activation]),
        std::string(config.regression ? "regression" : network::Losses::get_names()[config.loss]),
        sizes};
    for (int l = 0; l < initial_net.get_layer_count(); ++l) {
      initial_net.for_each_weight(l, [&](int i, int j, std::size_t index) {
        const bool bias = i == sizes[l];
        if (bias && !config.uniform_biases) return;
        const double u = l < initial_net.get_layer_count() - 1
                             ? generate_uniform(get_stream(StreamId::kInitialWeights, l), i, j)
                         : bias ? generate_uniform(get_stream(StreamId::kInitialOutputBiases), 0, j)
                                : generate_uniform(get_stream(StreamId::kInitialWeights, l - 1),
                                                   sizes[l - 1] + 1 + j, i);
        const auto [scheme, scale] = config.initialization;
        initial_net.theta[index] =
            (2 * u - 1) * (bias ? 1 / std::sqrt(sizes[l])
                                : scale * get_weight_bound(scheme, sizes[l], sizes[l + 1]));
      });
    }
    return initial_net;
  }

  // The factor on the phase's rate at `step`.
  static double get_schedule_factor(const network::Phase& phase, std::uint32_t step) {
    using enum network::RateSchedule::Kind;
    const auto [kind, warmup_step_count, step_count, final_factor] = phase.rate_schedule;
    const double s = step - phase.start_step;
    if (s < warmup_step_count) return (s + 1) / warmup_step_count;
    const double u = (s - warmup_step_count) / (step_count - warmup_step_count);
    const double f = final_factor;
    if (kind == kLinear) return 1 - (1 - f) * u;
    if (kind == kCosine) return f + (1 - f) * (1 + std::cos(std::numbers::pi * u)) / 2;
    if (kind == kExponential) return std::pow(f, u);
    return kind == kInverseTime ? 1 / (1 + (1 / f - 1) * u) : 1;
  }

  // Returns the credit s_j / E of each hidden unit j under RS-Dropout (the gate "rs"; see
  // docs/networks.md). E is pass.distance and s_j = Σ_k |δ_k h_j|, where k ranges over the next
  // layer's units and h_j is the output of unit j, computed as if the gate had kept it.
  Vector compute_credits(const Perceptron::ForwardPass& pass, const Matrix& deltas,
                         int task) const {
    Vector credits;
    for (int l = 0; const Vector& context_mask : get_context_mask(task)) {
      for (std::size_t j = 0; j < context_mask.size(); ++j) {
        const double h = net.apply_activation(pass.a[l][j]) * context_mask[j];
        double s = 0;
        for (const double delta : deltas[l + 1]) s += std::abs(delta * h);
        credits.push_back(pass.distance == 0 ? 0 : s / pass.distance);
      }
      ++l;
    }
    return credits;
  }

  // Updates the optimizer state of parameter `index` at step `t` (from 1), and returns the value
  // that the rate multiplies.
  double compute_update_direction(std::size_t index, double g, double t) {
    const auto [kind, momentum, beta1, beta2, epsilon, weight_decay] = config.optimizer;
    double& m = m_[index];
    double& v = v_[index];
    if (optimizer == "sgd") {
      m = momentum * m + g;
      return m;
    }
    if (optimizer == "adagrad") {
      v += g * g;
      return g / (std::sqrt(v) + epsilon);
    }
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    return m / (1 - std::pow(beta1, t)) / (std::sqrt(v / (1 - std::pow(beta2, t))) + epsilon);
  }

  // The momentum buffer of SGD, or Adam's first moment.
  Vector m_;
  // Adagrad's sum of squared gradients, or Adam's second moment.
  Vector v_;
  Vector importance_;     // Ω: each parameter's weight in the penalty
  Vector anchor_;         // θ*: the parameters at the last consolidation
  Vector path_integral_;  // ω: the sum of −gradient × update since then
};

}  // namespace learnsim::reference
