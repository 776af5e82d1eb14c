#include "host/models/network/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <utility>

#include "host/base/errors.h"
#include "host/models/network/record_steps.h"
#include "host/models/network/weights.h"
#include "kernels/network/core/activations.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/fused/cuda/block_state.h"
#include "kernels/network/layered/estimators.h"

namespace learnsim {
namespace {

using network::NetworkState;

constexpr std::uint64_t kProbeSeed = 0x9876543210;
constexpr std::uint32_t kTrial = 6;
constexpr double kTightTolerance = 2e-3;
// For sums over a batch, in which rounding can move some ReLU input across 0, and for products of
// differences.
constexpr double kLooseTolerance = 2e-2;

// Whether it is plain SGD on one hidden layer, which is the least sensitive to rounding.
bool is_vanilla_online_sgd(const network::TrainingConfig& config) {
  return network::select_cpu_engine(config) == network::Engine::kFused &&
         config.optimizer.momentum == 0 && config.optimizer.weight_decay == 0 &&
         !config.inputs.is_standardized();
}

// Whether `actual` − `start` matches `expected` − `start` within the relative
// `tolerance`, allowing for the rounding error of the stored values.
bool changes_match(std::span<const float> start, std::span<const float> actual,
                   std::span<const float> expected, double tolerance) {
  double difference = 0;
  double max_difference = 0;
  for (std::size_t k = 0; k < start.size(); ++k) {
    difference += std::pow(double{actual[k]} - expected[k], 2);
    max_difference +=
        std::pow(tolerance * (expected[k] - start[k]), 2) + std::pow(1e-6 * expected[k], 2);
  }
  return difference <= max_difference;
}

// Rounding may change a few predictions, and one step's gate.
bool online_scores_match(const network::OnlineScores& actual,
                         const network::OnlineScores& expected) {
  return actual.example_count == expected.example_count &&
         std::abs(actual.correct_count - expected.correct_count) <=
             2 + expected.example_count / 20 &&
         std::abs(actual.loss_sum - expected.loss_sum) <= kLooseTolerance * expected.loss_sum;
}

bool state_changes_match(const NetworkState& start, const NetworkState& actual,
                         const NetworkState& expected, double tolerance) {
  for (std::size_t k = 0; k < start.parameter_state.size(); ++k) {
    if (!changes_match(start.parameter_state[k], actual.parameter_state[k],
                       expected.parameter_state[k], kLooseTolerance))
      return false;
  }
  return actual.usage_counts == expected.usage_counts &&
         online_scores_match(actual.online_scores, expected.online_scores) &&
         changes_match(start.weights, actual.weights, expected.weights, tolerance) &&
         changes_match(start.output_biases, actual.output_biases, expected.output_biases,
                       tolerance) &&
         changes_match(start.unit_values, actual.unit_values, expected.unit_values, tolerance) &&
         std::abs(actual.detector.mean_error - expected.detector.mean_error) <=
             1e-4 * std::max(1.0F, expected.detector.mean_error);
}

bool scores_match(const network::Scores& actual, int trial, const network::Scores& expected,
                  double image_count) {
  const std::size_t entry_count = expected.correct_counts.size();
  int difference = 0;
  for (std::size_t k = 0; k < entry_count; ++k)
    difference +=
        std::abs(actual.correct_counts[trial * entry_count + k] - expected.correct_counts[k]);
  for (std::size_t loss_index = trial * expected.loss_sums.size();
       const double loss : expected.loss_sums) {
    if (!(std::abs(actual.loss_sums[loss_index++] - loss) <=
          kTightTolerance * loss + 1e-6 * image_count))
      return false;
  }
  // This early in training the logits are nearly equal, so rounding changes many predictions.
  return difference <= 2 + image_count / 50;
}

bool measurements_match(const network::Measurements& actual,
                        const network::Measurements& expected) {
  const auto is_near = [](double a, double b, double tolerance) {
    return std::abs(a - b) <= tolerance;
  };
  const auto layers_match = [&](const network::LayerMeasurements& a,
                                const network::LayerMeasurements& b) {
    // Rounding may change a ReLU or a gate in one of the batches.
    constexpr double kTolerance = 0.1;
    return is_near(a.squared_weight_norm, b.squared_weight_norm,
                   kTightTolerance * b.squared_weight_norm) &&
           is_near(a.dead_unit_count, b.dead_unit_count,
                   1 + kLooseTolerance * b.hidden_unit_count) &&
           is_near(a.squared_estimate_norm, b.squared_estimate_norm,
                   kTolerance * b.squared_estimate_norm) &&
           is_near(a.squared_gradient_norm, b.squared_gradient_norm,
                   kTolerance * b.squared_gradient_norm) &&
           is_near(a.estimate_dot_gradient, b.estimate_dot_gradient,
                   kTolerance * std::sqrt(b.squared_estimate_norm * b.squared_gradient_norm));
  };
  return std::ranges::equal(actual.layers, expected.layers, layers_match) &&
         online_scores_match(actual.online_scores, expected.online_scores);
}

// Returns `config` with every phase starting at step 0, and with hyperparameters that are stable on
// any dataset.
network::TrainingConfig make_stable_config(network::TrainingConfig config,
                                           const network::TrainingData& data) {
  const float max_input = config.inputs.get_max_input();
  float rate = 2 / (static_cast<float>(config.inputs.get_input_count()) *
                        std::max(1.0F, max_input * max_input / 16) +
                    static_cast<float>(config.get_hidden_unit_count()));
  // Weight perturbation is noisier, and the errors of regression are unbounded.
  if (network::get_estimator_traits(config.estimator).supplies_weight_gradient) rate /= 10;
  if (config.regression) {
    float max_target = 1;
    for (const float target : data.training.targets)
      max_target = std::max(max_target, std::abs(target));
    rate /= 10 * max_target;
  }
  for (network::Phase& phase : config.phases) {
    phase.start_step = 0;
    phase.rate = rate;
    phase.rate_schedule.step_count = 32;
    phase.rate_schedule.warmup_step_count = std::min(phase.rate_schedule.warmup_step_count, 3U);
  }
  // With this scale, no scheme's weights are larger than the default ones.
  if (config.initialization != network::InitializationSettings())
    config.initialization.scale = 0.4F;
  // With a small optimizer epsilon, the first update is the gradient's sign, which depends on
  // rounding near 0.
  config.optimizer.epsilon = 1e-2F;
  config.optimizer.weight_decay = std::min(config.optimizer.weight_decay, 1.0F);
  config.penalty.strength = std::min(config.penalty.strength, 1.0F);
  config.penalty.damping = 0.1F;
  config.penalty.sample_count = std::min(config.penalty.sample_count, 300U);
  return config;
}

// Returns a configuration of the same family (kernels/network/core/family.h) with other values.
network::TrainingConfig make_sibling_config(network::TrainingConfig config) {
  for (network::Phase& phase : config.phases) {
    phase.rate /= 2;
    for (network::GateSettings& gate : phase.gate_settings) {
      gate.keep_fraction /= 2;
      gate.kept_count = ceil_div(gate.kept_count, 2);
    }
  }
  config.initialization.scale /= 2;
  config.value_settings.alpha /= 2;
  config.optimizer.epsilon *= 2;
  config.perturbation.sigma *= 2;
  config.penalty.damping *= 2;
  for (int& unit_count : config.context_unit_counts) unit_count = ceil_div(unit_count, 2);
  return config;
}

// Runs one phase on `device` and on the `reference` device. Each check returns a description of the
// mismatch, or nullptr.
struct Probe {
  // The checks compare the trainer's last network, which is trial kTrial of `config`. On a GPU,
  // another variant precedes it.
  std::unique_ptr<network::Trainer> make_device_trainer(int trial_count) const {
    std::vector variants(get_variant_count() - 1, make_sibling_config(config));
    variants.push_back(config);
    return make_trainer(
        device, variants, dataset.data,
        {kProbeSeed, kTrial + 1 - trial_count, static_cast<std::size_t>(trial_count)});
  }
  int get_variant_count() const { return device.gpu ? 2 : 1; }
  // Returns `scale` for the last variant, and another scale for the one before it.
  std::vector<network::OutputScale> make_device_scales(network::OutputScale scale) const {
    std::vector scales(get_variant_count() - 1,
                       network::OutputScale{scale.factor / 2, scale.by_usage});
    scales.push_back(scale);
    return scales;
  }
  std::unique_ptr<network::Trainer> make_reference_trainer(const NetworkState* state) const {
    return network::make_cpu_trainer(reference.isa, config, dataset.data, kProbeSeed, kTrial,
                                     state);
  }

  // Rounding can change the order in which a gate (dropout rule) ranks the hidden units. The
  // reference therefore starts each step from the device's state, so that both rank identical
  // values.
  const char* check_single_steps(const ScheduledPhase& scheduled_phase) const {
    constexpr int kStepCount = 8;
    const int trial = get_variant_count() - 1;
    const auto trainer = make_device_trainer(1);
    NetworkState state = trainer->read_state(trial);
    const NetworkState initial_state = make_reference_trainer(nullptr)->read_state(0);
    if (!changes_match(initial_state.weights, state.weights, initial_state.weights, 0) ||
        state.unit_values != initial_state.unit_values) {
      return "its initial weights differ";
    }
    const bool is_relu =
        config.activation == network::Activations::find_index(network::Relu::kName);
    const double tolerance =
        is_relu && !is_vanilla_online_sgd(config) ? kLooseTolerance : kTightTolerance;
    const auto matches_after = [&](const auto& action) {
      const auto reference_trainer = make_reference_trainer(&state);
      action(*reference_trainer);
      action(*trainer);
      const NetworkState before = std::exchange(state, trainer->read_state(trial));
      return state_changes_match(before, state, reference_trainer->read_state(0), tolerance);
    };
    // The last bit of a logarithm can swap two units in the softmax gate's ranking, and rounding
    // can move a ReLU input across 0.
    const bool is_rounding_sensitive =
        is_relu || (network::get_gate_requirements(config.phases[phase].gate) &
                    network::kNeedsTemperature) != 0;
    for (int step = 0, remaining_mismatches = is_rounding_sensitive ? 2 : 0; step < kStepCount;
         ++step) {
      if (step == kStepCount / 2 && !matches_after([&](network::Trainer& target) {
            const network::OutputScale scale = scheduled_phase.get_output_scale(step);
            &target == trainer.get() ? target.consolidate_variants(phase, make_device_scales(scale))
                                     : target.consolidate(phase, scale);
          })) {
        return "the weights' importances differ";
      }
      if (!matches_after([&](network::Trainer& target) { target.train(phase, step, 1); }) &&
          --remaining_mismatches < 0) {
        return "a training step differs";
      }
    }
    const network::OutputScale scale = scheduled_phase.get_output_scale(kStepCount);
    if (config.metrics.has_measurements() &&
        !measurements_match(
            trainer->measure(phase, kStepCount, make_device_scales(scale))[trial],
            make_reference_trainer(&state)->measure(phase, kStepCount, {&scale, 1})[0])) {
      return "its metrics differ";
    }
    if (!config.metrics.evaluation) return nullptr;
    return scores_match(trainer->evaluate_variants(phase, make_device_scales(scale)), trial,
                        make_reference_trainer(&state)->evaluate(phase, scale),
                        count_images_per_record(config, dataset))
               ? nullptr
               : "its evaluation differs";
  }

  // Several steps per call also exercise the fused engine's input dot products within a block of
  // steps, and the layered engine's second call replays a CUDA graph. The activation and the gate
  // are replaced by ones that are insensitive to rounding.
  const char* check_multiple_steps() {
    config.activation = network::Activations::find_index(network::Sigmoid::kName);
    config.phases[phase].gate = network::Gates::find_index(network::BernoulliGate::kName);
    const bool is_layered = select_engine(device, config) == network::Engine::kLayered;
    // The fused GPU engine should apply one block of steps while it projects the next, unless that
    // would make the reference too slow.
    constexpr std::size_t kMaxWeightCount = 200'000;
    const bool has_long_blocks =
        device.gpu && !is_layered && count_weights(config) <= kMaxWeightCount;
    const int call_count = has_long_blocks ? 1 : 2;
    const int steps_per_call = has_long_blocks ? network::kStepsPerGpuBlock + 3
                               : is_layered    ? 3
                                               : 19;
    if (is_vanilla_online_sgd(config)) {
      config.phases[phase].rate = std::min({1.0F, 4.0F / config.get_hidden_unit_count(),
                                            100.0F / config.inputs.get_input_count()}) /
                                  (config.inputs.get_max_input() * config.inputs.get_max_input());
    }
    const int trial_count = device.gpu && is_layered ? 2 : 1;
    const int trial = get_variant_count() * trial_count - 1;
    const auto device_trainer = make_device_trainer(trial_count);
    const auto reference_trainer = make_reference_trainer(nullptr);
    const NetworkState initial_state = reference_trainer->read_state(0);
    for (int call = 0; call < call_count; ++call)
      device_trainer->train(phase, call * steps_per_call, steps_per_call);
    for (int step = 0; step < call_count * steps_per_call; ++step)
      reference_trainer->train(phase, step, 1);
    return state_changes_match(initial_state, device_trainer->read_state(trial),
                               reference_trainer->read_state(0),
                               config.tensor_cores ? kLooseTolerance : kTightTolerance)
               ? nullptr
               : "a sequence of steps differs";
  }

  const Device& device;
  const Device& reference;
  const PreparedDataset& dataset;
  network::TrainingConfig config;
  int phase;
};

// Maps each distinct kind of phase to the index of its first occurrence. The kind consists of the
// gate, the batch size, the rate schedule, and whether the phase uses shuffling, permuted pixels
// and replay.
std::map<std::string, int> find_distinct_phases(const network::TrainingConfig& config) {
  std::map<std::string, int> kinds;
  for (int index = 0; const network::Phase& phase : config.phases) {
    const bool permuted = config.tasks[phase.pools.back().task].permuted;
    kinds.emplace(fmt::format("{} {} {} {} {} {} {}", phase.gate, phase.batch_size, phase.shuffled,
                              permuted, index > 0 && config.replay.batch_size > 0,
                              std::to_underlying(phase.rate_schedule.kind),
                              phase.rate_schedule.is_constant()),
                  index);
    ++index;
  }
  return kinds;
}

}  // namespace

network::Engine select_engine(const Device& device, const network::TrainingConfig& config) {
  return device.gpu ? network::select_gpu_engine(config) : network::select_cpu_engine(config);
}

std::unique_ptr<network::Trainer> make_trainer(const Device& device,
                                               std::span<const network::TrainingConfig> variants,
                                               const network::TrainingData& data,
                                               const TrialRequest& trials,
                                               const network::PollCallback& poll) {
  if (!device.gpu)
    return network::make_cpu_trainer(device.isa, variants.front(), data, trials.seed, trials.first,
                                     nullptr, poll);
  auto trainer = network::make_gpu_trainer(variants, data, trials.seed, trials.first,
                                           static_cast<int>(trials.count));
  trainer->set_poll_callback(poll);
  return trainer;
}

void probe_network(const Device& device, const Device& reference, const TrainingSchedule& schedule,
                   const PreparedDataset& dataset) {
  const network::TrainingConfig& config = schedule.config;
  for (const auto& [kind, phase] : find_distinct_phases(config)) {
    Probe probe = {device, reference, dataset, make_stable_config(config, dataset.data), phase};
    // With TF32, too many ReLU inputs would change sign for any useful tolerance to hold.
    probe.config.tensor_cores = false;
    const char* mismatch = probe.check_single_steps(schedule.phases[phase]);
    probe.config.tensor_cores =
        config.tensor_cores && select_engine(device, config) == network::Engine::kLayered;
    if (mismatch == nullptr) mismatch = probe.check_multiple_steps();
    if (mismatch == nullptr) continue;
    throw MachineError(fmt::format(
        "{} failed kernel validation against {}: with {} units and dropout \"{}\", {}. Use "
        "another device, and please report this",
        device.get_name(), reference.get_name(), fmt::join(config.hidden_widths, " + "),
        network::Gates::get_names()[config.phases[phase].gate], mismatch));
  }
}

std::string get_kernel_signature(const network::TrainingConfig& config) {
  std::string signature = fmt::format(
      "{}",
      fmt::join(std::initializer_list<int>{static_cast<int>(network::select_cpu_engine(config)),
                                           static_cast<int>(network::select_gpu_engine(config)),
                                           config.inputs.height,
                                           config.inputs.width,
                                           config.inputs.padding,
                                           config.inputs.mean != 0,
                                           config.inputs.is_standardized(),
                                           config.output_count,
                                           static_cast<int>(config.tasks.size()),
                                           config.activation,
                                           config.loss,
                                           config.uniform_biases,
                                           static_cast<int>(config.value_settings.dropped),
                                           config.optimizer.kind,
                                           config.optimizer.momentum != 0,
                                           config.optimizer.weight_decay != 0,
                                           config.estimator,
                                           config.replay.batch_size,
                                           static_cast<int>(config.penalty.kind),
                                           !config.context_unit_counts.empty(),
                                           config.tensor_cores,
                                           config.inputs.real_valued,
                                           config.inputs.divisor,
                                           config.compensated_sums,
                                           std::to_underlying(config.initialization.scheme),
                                           config.regression,
                                           config.shuffled_class_count,
                                           config.metrics.evaluation,
                                           config.metrics.has_online_scores(),
                                           config.metrics.weight_norm,
                                           config.metrics.dead_units,
                                           config.metrics.alignment},
                " "));
  signature += fmt::format(" [{}]", fmt::join(config.hidden_widths, " "));
  for (const auto& [kind, phase] : find_distinct_phases(config)) signature += ", " + kind;
  return signature;
}

}  // namespace learnsim
