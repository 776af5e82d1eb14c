// A few random images, and the training configuration of a small network that learns three tasks
// from them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "tests/reference/learner.h"

namespace learnsim {

struct TrainingTestCase {
  static constexpr int kTaskCount = 3;
  static constexpr int kClassCount = 6;
  static constexpr std::uint64_t kSeed = 0xfedcba987;
  static constexpr std::uint32_t kTrial = 3'000'000'002;

  // With "none", the phases split the classes of a single task, and all outputs are active.
  std::string scenario = "class";
  bool permuted = false;  // if false, the classes are split among the tasks
  bool joint = false;     // if true, each phase trains on all tasks so far
  // The width of each hidden layer.
  std::vector<int> hidden = {11, 6};
  // The dropout rule of every hidden layer.
  reference::Gate gate = {};
  int batch_size = 5;
  bool shuffled = true;
  float rate = 0.2F;
  int step_count = 3;          // per phase
  int examples_per_class = 3;  // class k has k % 3 more, unless the classes are shuffled
  double density = 0.3;        // the fraction of nonzero pixels
  network::RateSchedule rate_schedule = {};  // of every phase, without the step count

  // All settings except the layers, tasks and phases.
  network::TrainingConfig base_config = {.inputs = {4, 5},
                                         .hidden_widths = {},
                                         .activation = network::Activations::find_index("tanh"),
                                         .uniform_biases = true,
                                         .value_settings = {},
                                         .detector = {0.01F, INFINITY, 4, 2, 0.5F},
                                         .optimizer = {},
                                         .perturbation = {},
                                         .replay = {},
                                         .penalty = {},
                                         .context_unit_counts = {},
                                         .tasks = {},
                                         .phases = {}};

  struct Features {
    std::vector<std::uint8_t> bytes;
    std::vector<float> values;
    std::vector<float> targets;
  };

  // Fills `features`, which must outlive the returned sampler.
  reference::ReferenceSampler make_sampler(Features& features) const {
    auto& [bytes, values, targets] = features;
    network::ExampleSet training = {{}, {}, {0}};
    for (int label = 0; label < kClassCount; ++label) {
      training.class_starts.push_back(training.class_starts.back() + examples_per_class +
                                      (base_config.shuffled_class_count > 0 ? 0 : label % 3));
    }
    const std::uint32_t count = training.class_starts.back();
    std::mt19937 random(1);
    bytes.resize(2UL * count * base_config.inputs.height * base_config.inputs.width);
    for (std::uint8_t& byte : bytes) byte = random() < density * 0x1p32 ? random() % 256 : 0;
    if (base_config.inputs.real_valued) {
      for (const std::uint8_t byte : bytes) values.push_back(std::sin(static_cast<float>(byte)));
      training.values = values;
    } else {
      training.bytes = bytes;
    }
    const network::TrainingConfig config = make_config(training.class_starts);
    if (config.regression) targets.resize(2UL * count * config.output_count);
    for (float& target : targets) target = static_cast<float>(random() * 0x1p-30 - 2);
    training.targets = targets;
    network::ExampleSet evaluation = training;
    for (std::uint32_t i = 0; i < count; ++i) {
      training.order.push_back(2 * (count - 1 - i));
      evaluation.order.push_back(2 * i + 1);
    }
    return {config, training, evaluation, kSeed, kTrial};
  }

 private:
  network::TrainingConfig make_config(const std::vector<std::uint32_t>& class_starts) const {
    network::TrainingConfig config = base_config;
    config.hidden_widths = hidden;
    const int head_size = permuted ? kClassCount : kClassCount / kTaskCount;
    const int stride = scenario == "domain" ? 0 : head_size;
    config.output_count = head_size + stride * (kTaskCount - 1);

    network::Phase phase;
    phase.gate = network::Gates::find_index(gate.name);
    for (const int unit_count : hidden) {
      phase.gate_settings.push_back({unit_count, static_cast<float>(gate.keep),
                                     static_cast<int>(std::round(gate.keep * unit_count)),
                                     static_cast<int>(std::ceil(gate.top * unit_count)),
                                     gate.drop_top, static_cast<float>(gate.temperature)});
    }
    phase.active_outputs.resize(kTaskCount);
    phase.batch_size = batch_size;
    phase.shuffled = shuffled;
    phase.rate_schedule = rate_schedule;
    phase.rate_schedule.step_count = step_count;
    for (int task = 0; task < kTaskCount; ++task) {
      config.tasks.push_back({std::vector(kClassCount, network::kNotInTask), permuted && task > 0});
      if (!joint) phase.pools.clear();
      for (int k = 0; k < head_size; ++k) {
        const int label = permuted ? k : task * head_size + k;
        config.tasks[task].targets[label] = task * stride + k;
        const std::uint32_t previous_end = phase.pools.empty() ? 0 : phase.pools.back().end;
        phase.pools.push_back({previous_end + class_starts[label + 1] - class_starts[label],
                               class_starts[label], label, task});
      }
      for (int other = 0; other < (scenario == "class" ? task + 1 : kTaskCount); ++other) {
        phase.active_outputs[other] =
            scenario == "class" ? network::OutputRange{0, (task + 1) * head_size}
                                : network::OutputRange{other * stride, other * stride + head_size};
      }
      phase.start_step = task * step_count;
      phase.rate = rate * (1 - 0.125F * static_cast<float>(task));
      config.phases.push_back(phase);
    }
    if (scenario == "none") merge_tasks(config);
    return config;
  }

  static void merge_tasks(network::TrainingConfig& config) {
    config.tasks = {{std::vector<int>(kClassCount)}};
    std::iota(config.tasks[0].targets.begin(), config.tasks[0].targets.end(), 0);
    for (network::Phase& phase : config.phases) {
      phase.active_outputs = {{0, kClassCount}};
      for (network::ExamplePool& pool : phase.pools) pool.task = 0;
    }
  }
};

}  // namespace learnsim
