// Compares a network trainer with the reference implementation in tests/reference/learner.h, step
// by step. A gate is a dropout rule.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "host/models/network/probe.h"
#include "tests/reference/measurements.h"
#include "tests/support/devices.h"
#include "tests/support/training_test_case.h"

namespace learnsim {

// The largest difference between a device and the reference, as a multiple of the rounding
// tolerance.
struct MaxError {
  double ratio = 0;
  std::string description;
};

// Runs a device's trainer and the reference in lockstep. After each comparison the device's state
// is copied to the reference, so errors do not accumulate, and each step's tolerance is relative to
// that step's change.
class DeepReferenceComparison {
 public:
  DeepReferenceComparison(const TrainingTestCase& device_case,
                          const TrainingTestCase& reference_case, const Device& device)
      : steps_per_phase_(device_case.step_count),
        keep_fraction_(device_case.gate.name == "none" ? 1
                                                       : static_cast<float>(device_case.gate.keep)),
        by_usage_(device_case.gate.name == "fixed" || device_case.gate.name == "rs"),
        sampler_(device_case.make_sampler(features_)),
        data_(sampler_.config.inputs.height * sampler_.config.inputs.width, sampler_.training,
              sampler_.evaluation),
        learner_(reference_case.make_sampler(reference_features_)),
        engine_(select_engine(device, sampler_.config)),
        trial_index_(device.gpu ? 1 : 0),
        trainer_(device.gpu
                     ? network::make_gpu_trainer(sampler_.config, data_, TrainingTestCase::kSeed,
                                                 TrainingTestCase::kTrial - 1, 2)
                     : network::make_cpu_trainer(device.isa, sampler_.config, data_,
                                                 TrainingTestCase::kSeed,
                                                 TrainingTestCase::kTrial)) {}

  MaxError run_comparison(int steps_per_call) {
    run_and_compare("at the start", [] {});
    for (int phase = 0; phase < TrainingTestCase::kTaskCount; ++phase) {
      const int end = (phase + 1) * steps_per_phase_;
      for (int first = phase * steps_per_phase_; first < end; first += steps_per_call) {
        const int count = std::min(steps_per_call, end - first);
        run_and_compare(fmt::format("at step {}", first), [&] {
          trainer_->train(phase, first, count);
          for (int t = first; t < first + count; ++t) {
            learner_.train_step(phase, t, learner_.compute_keep_mask(phase, t));
          }
        });
      }
      const network::OutputScale scale = {by_usage_ ? 1 / static_cast<float>(end) : keep_fraction_,
                                          by_usage_};
      compare_scores(phase, scale);
      if (sampler_.config.metrics.has_measurements()) compare_measurements(phase, end, scale);
      if (phase + 1 == TrainingTestCase::kTaskCount) break;
      run_and_compare(fmt::format("on consolidating phase {}", phase), [&] {
        trainer_->consolidate(phase, scale);
        learner_.consolidate(phase, scale);
      });
    }
    return max_error_;
  }

 private:
  void record_error(double actual, double expected, double tolerance, std::string_view quantity,
                    std::size_t element_index) {
    if (std::abs(actual - expected) <= max_error_.ratio * tolerance || std::isnan(max_error_.ratio))
      return;
    max_error_ = {std::abs(actual - expected) / tolerance,
                  fmt::format("{}[{}] is {}, expected {} ({})", quantity, element_index, actual,
                              expected, context_)};
  }

  void record_range_errors(const std::vector<float>& actual, reference::Vector& expected,
                           const reference::Vector& before, std::size_t first, std::size_t end,
                           std::string_view quantity) {
    double change = 0;
    for (std::size_t k = first; k < end; ++k) {
      change = std::max(change, std::abs(expected[k] - before[k]));
    }
    for (std::size_t k = first; k < end; ++k) {
      record_error(actual.at(k), expected[k], 2e-4 * change + 1e-6 * std::abs(expected[k]) + 1e-30,
                   quantity, k);
      expected[k] = actual[k];
    }
  }

  void run_and_compare(std::string context, const std::function<void()>& action) {
    context_ = std::move(context);
    std::vector<reference::Vector*> arrays = learner_.get_state();
    arrays.insert(arrays.begin(), &learner_.net.theta);
    reference::Matrix before;
    before.reserve(arrays.size());
    for (const reference::Vector* array : arrays) before.push_back(*array);
    const reference::Vector values = learner_.values;
    action();

    network::NetworkState actual = trainer_->read_state(trial_index_);
    actual.weights.insert(actual.weights.end(), actual.output_biases.begin(),
                          actual.output_biases.end());
    actual.parameter_state.insert(actual.parameter_state.begin(), actual.weights);
    ASSERT_EQ(actual.parameter_state.size(), arrays.size());
    for (std::size_t k = 0; k < arrays.size(); ++k) {
      ASSERT_EQ(actual.parameter_state[k].size(), arrays[k]->size());
      for (int l = 0; l < learner_.net.get_layer_count(); ++l) {
        record_range_errors(actual.parameter_state[k], *arrays[k], before[k],
                            learner_.net.get_layer_offset(l), learner_.net.get_layer_offset(l + 1),
                            k == 0 ? "weight" : fmt::format("state[{}]", k - 1));
      }
    }
    record_range_errors(actual.unit_values, learner_.values, values, 0, values.size(),
                        "unit value");
    for (std::size_t j = 0; j < values.size(); ++j) {
      record_error(actual.usage_counts.at(j), learner_.counts[j], 1e-3, "usage count", j);
    }
    record_error(actual.detector.mean_error, learner_.detector.mean_error, 1e-5,
                 "detector mean_error", 0);
    record_error(actual.detector.alarm_count, learner_.detector.alarm_count, 1e-3,
                 "detector alarm_count", 0);
    learner_.counts = actual.usage_counts;
    learner_.detector = actual.detector;
  }

  void compare_scores(int phase, network::OutputScale scale) {
    context_ = fmt::format("after phase {}", phase);
    const network::Scores actual = trainer_->evaluate(phase, scale);
    // The fused engine evaluates with the first layer's weights rounded to 16 bits.
    const double tolerance = engine_ == network::Engine::kFused ? 2e-4 : 1e-5;
    const auto [min_correct, max_correct, loss] = learner_.evaluate(phase, scale, tolerance);
    for (std::size_t k = 0; k < min_correct.size() && !sampler_.config.regression; ++k) {
      const int correct = actual.correct_counts.at(trial_index_ * min_correct.size() + k);
      record_error(correct, std::clamp(correct, min_correct[k], max_correct[k]), 1e-3,
                   "correct count", k);
    }
    for (std::size_t task = 0; task < loss.size(); ++task) {
      record_error(actual.loss_sums.at(trial_index_ * loss.size() + task), loss[task],
                   tolerance * (1 + loss[task]), "loss of task", task);
    }
  }

  // The configuration must select the online scores.
  void compare_measurements(int phase, std::uint32_t step, network::OutputScale scale) {
    const network::Measurements actual =
        trainer_->measure(phase, step, {&scale, 1}).at(trial_index_);
    double loss_sum = 0;
    double min_correct = 0;
    double max_correct = 0;
    const auto examples = std::exchange(learner_.online_examples, {});
    for (const auto& [margin, loss] : examples) {
      loss_sum += loss;
      min_correct += margin > 1e-5 ? 1 : 0;
      max_correct += margin > -1e-5 ? 1 : 0;
    }
    const network::OnlineScores& online = actual.online_scores;
    record_error(online.example_count, std::ssize(examples), 1e-3, "online example count", 0);
    record_error(online.loss_sum, loss_sum, 1e-5 * (1 + loss_sum), "online loss", 0);
    if (!sampler_.config.regression) {
      record_error(online.correct_count, std::clamp(online.correct_count, min_correct, max_correct),
                   1e-3, "online correct count", 0);
    }
    if (!sampler_.config.metrics.has_layer_measurements()) return;

    const auto expected = reference::measure_layers(learner_, phase, step, scale);
    ASSERT_EQ(actual.layers.size(), expected.size());
    for (std::size_t l = 0; l < expected.size(); ++l) {
      using Sums = network::LayerMeasurements;
      for (const auto& [sum, name] : {std::pair{&Sums::squared_weight_norm, "squared weight norm"},
                                      {&Sums::hidden_unit_count, "hidden unit count"},
                                      {&Sums::dead_unit_count, "dead unit count"},
                                      {&Sums::squared_estimate_norm, "squared estimate norm"},
                                      {&Sums::squared_gradient_norm, "squared gradient norm"}}) {
        record_error(actual.layers[l].*sum, expected[l].*sum, 1e-4 * expected[l].*sum + 1e-20, name,
                     l);
      }
      record_error(
          actual.layers[l].estimate_dot_gradient, expected[l].estimate_dot_gradient,
          1e-4 * std::sqrt(expected[l].squared_estimate_norm * expected[l].squared_gradient_norm) +
              1e-20,
          "estimate dot gradient", l);
    }
  }

  int steps_per_phase_;
  // The fraction of units that the gate keeps.
  float keep_fraction_;
  // Whether evaluation scales each unit by the fraction of steps in which it was kept.
  bool by_usage_;
  TrainingTestCase::Features features_;
  TrainingTestCase::Features reference_features_;
  reference::ReferenceSampler sampler_;
  network::TrainingData data_;
  reference::Learner learner_;
  network::Engine engine_;
  int trial_index_;  // on a GPU, the tested trial is not the first of its batch
  std::unique_ptr<network::Trainer> trainer_;
  std::string context_;
  MaxError max_error_;
};

class DeepReferenceFixture : public DeviceTestFixture {
 protected:
  using Mutation = void (*)(TrainingTestCase&);

  // Each mutation is a small change to `test_case`. A mutated reference must differ from the device
  // by far more than the tolerance, which shows that the comparison is sensitive to that part of
  // the method.
  void expect_matches_reference(const TrainingTestCase& test_case,
                                std::initializer_list<Mutation> mutations = {},
                                int steps_per_call = 1) const {
    const MaxError max_error =
        DeepReferenceComparison(test_case, test_case, device).run_comparison(steps_per_call);
    EXPECT_LE(max_error.ratio, 1) << max_error.description;
    if (device.gpu || device.isa != Isa::kScalar)
      return;  // mutations are checked on one device only
    for (int index = 0; const Mutation mutation : mutations) {
      TrainingTestCase mutated = test_case;
      mutation(mutated);
      EXPECT_GT(
          DeepReferenceComparison(test_case, mutated, device).run_comparison(steps_per_call).ratio,
          10)
          << "mutation " << index;
      ++index;
    }
  }
};

}  // namespace learnsim
