// The structured bindings below name every field of a training configuration, so a new field does
// not compile until it is added here. Append it to the key, unless every GPU engine reads it
// separately for each variant and it changes neither the memory layout nor the sequence of kernels.
#include "kernels/network/core/family.h"

#include <charconv>
#include <type_traits>
#include <vector>

#include "kernels/network/core/trainer.h"

namespace learnsim::network {
namespace {

class FamilyKey {
 public:
  explicit FamilyKey(const TrainingConfig& config) {
    const auto& [inputs, hidden_widths, output_count, activation, loss, uniform_biases,
                 tensor_cores, compensated_sums, value_settings, detector, optimizer, estimator,
                 perturbation, replay, penalty, context_unit_counts, tasks, phases, initialization,
                 metrics, regression, shuffled_class_count] = config;
    append_all(inputs, hidden_widths, output_count, activation, loss, uniform_biases, tensor_cores,
               compensated_sums, value_settings, detector, optimizer, estimator, perturbation,
               replay, penalty, context_unit_counts.empty(), tasks, phases, initialization, metrics,
               regression, shuffled_class_count);
  }

  const std::string& get_text() const { return text_; }

 private:
  void append(const InputConfig& inputs) {
    const auto& [height, width, padding, mean, stddev, divisor, real_valued, max_feature] = inputs;
    append_all(height, width, padding, mean, stddev, divisor, real_valued, max_feature);
  }

  void append(const InitializationSettings& settings) {
    [[maybe_unused]] const auto& [scheme, scale] = settings;
  }

  void append(const MetricSettings& metrics) {
    const auto& [evaluation, online_accuracy, online_loss, weight_norm, dead_units, alignment] =
        metrics;
    append_all(evaluation, online_accuracy, online_loss, weight_norm, dead_units, alignment);
  }

  void append(const ValueSettings& settings) {
    [[maybe_unused]] const auto& [alpha, dropped] = settings;
  }

  void append(const DetectorSettings& settings) {
    const auto& [drift, threshold, window_steps, hold_steps, rate_factor, compensated] = settings;
    append_all(compensated);
  }

  // Momentum needs an array, and SGD with neither momentum nor weight decay has its own kernels.
  void append(const OptimizerSettings& settings) {
    const auto& [kind, momentum, beta1, beta2, epsilon, weight_decay] = settings;
    append_all(kind, momentum == 0, weight_decay == 0);
  }

  void append(const PerturbationSettings& settings) {
    [[maybe_unused]] const auto& [sigma, decay_time, adapt_rate] = settings;
  }

  void append(const ReplaySettings& settings) {
    const auto& [capacity, batch_size] = settings;
    append_all(capacity == 0, batch_size);
  }

  void append(const PenaltySettings& settings) {
    const auto& [kind, strength, decay, sample_count, damping] = settings;
    append_all(static_cast<int>(kind), sample_count);
  }

  void append(const Task& task) {
    const auto& [targets, permuted] = task;
    append_all(targets, permuted);
  }

  void append(const Phase& phase) {
    const auto& [start_step, rate, gate, gate_settings, pools, active_outputs, batch_size, shuffled,
                 rate_schedule] = phase;
    append_all(start_step, gate, gate_settings, pools, active_outputs, batch_size, shuffled);
  }

  void append(const GateSettings& settings) {
    const auto& [unit_count, keep_fraction, kept_count, reference_rank, drop_top, temperature] =
        settings;
    append_all(unit_count);
  }

  void append(const ExamplePool& pool) {
    const auto& [end, first_example, label, task] = pool;
    append_all(end, first_example, label, task);
  }

  void append(const OutputRange& range) {
    const auto& [first, end] = range;
    append_all(first, end);
  }

  template <class T>
  void append(const std::vector<T>& elements) {
    append(elements.size());
    for (const T& element : elements) append(element);
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  void append(T number) {
    char digits[32];
    text_.append(digits, std::to_chars(digits, std::end(digits), +number).ptr) += ' ';
  }

  template <class... Fields>
  void append_all(const Fields&... fields) {
    (append(fields), ...);
  }

  std::string text_;
};

}  // namespace

std::string get_gpu_family(const TrainingConfig& config) {
  const Engine engine = select_gpu_engine(config);
  return FamilyKey(config).get_text() + std::to_string(static_cast<int>(engine));
}

}  // namespace learnsim::network
