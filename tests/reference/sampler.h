// The reference for the examples that one trial trains on. It uses explicit lists where the engines
// use index arithmetic. From the kernels it uses only Shuffle, which has no specification other
// than its code.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/network/core/data.h"
#include "kernels/network/core/training_config.h"
#include "tests/reference/network.h"
#include "tests/reference/random.h"

namespace learnsim::reference {

struct ReferenceSampler {
  using Draws = std::vector<network::SampledExample>;

  network::TrainingConfig config;
  network::ExampleSet training;
  network::ExampleSet evaluation;
  std::uint64_t seed;
  std::uint32_t trial;

  Stream get_stream(StreamId stream_id, int layer = 0) const {
    return {seed, trial, get_layer_stream_id(stream_id, layer)};
  }

  Draws list_examples(int phase) const {
    Draws draws;
    for (const network::ExamplePool& pool : config.phases[phase].pools) {
      for (std::uint32_t index = pool.first_example; draws.size() < pool.end; ++index) {
        draws.push_back({index, pool.label, pool.task});
      }
    }
    return draws;
  }

  template <class Item>
  std::vector<Item> shuffle_items(const std::vector<Item>& items, StreamId stream_id,
                                  std::uint32_t step, std::size_t max_count = SIZE_MAX) const {
    network::Shuffle shuffle = {static_cast<std::uint32_t>(items.size()), {}};
    for (int k = 0; std::uint32_t& key : shuffle.keys)
      key = generate_word(get_stream(stream_id), step, k++);
    std::vector<Item> result;
    while (result.size() < std::min(max_count, items.size())) {
      result.push_back(items[shuffle(result.size())]);
    }
    return result;
  }

  // Draws `count` elements of `source`, with replacement.
  Draws draw_examples(const Draws& source, StreamId stream_id, std::uint32_t step,
                      int count) const {
    Draws draws;
    for (int b = 0; b < count; ++b)
      draws.push_back(source[generate_word(get_stream(stream_id), step, b) * source.size() >> 32]);
    return draws;
  }

  Draws sample_batch(int phase, std::uint32_t step) const {
    Draws draws;
    const network::Phase& current_phase = config.phases[phase];
    const Draws phase_examples = list_examples(phase);
    if (current_phase.shuffled) {
      const std::size_t k =
          (step - current_phase.start_step) %
          ((phase_examples.size() + current_phase.batch_size - 1) / current_phase.batch_size);
      const Draws epoch = shuffle_items(phase_examples, StreamId::kEpoch, step - k,
                                        (k + 1) * current_phase.batch_size);
      draws.assign(epoch.begin() + static_cast<std::ptrdiff_t>(k) * current_phase.batch_size,
                   epoch.end());
    } else {
      draws = draw_examples(phase_examples, StreamId::kExample, step, current_phase.batch_size);
    }

    Draws replay_buffer;
    for (int q = 0; q < phase; ++q) {
      const Draws stored =
          shuffle_items(list_examples(q), StreamId::kMemory, q, config.replay.capacity / phase);
      replay_buffer.insert(replay_buffer.end(), stored.begin(), stored.end());
    }
    if (!replay_buffer.empty())
      draws.append_range(
          draw_examples(replay_buffer, StreamId::kReplay, step, config.replay.batch_size));
    return draws;
  }

  // Context-dependent gating (Masse, Grant and Freedman 2018). Returns [hidden layer][unit]: 1 if
  // the unit is enabled for `task`.
  Matrix get_context_mask(int task) const {
    Matrix mask;
    for (int l = 0; const int unit_count : config.hidden_widths) {
      mask.emplace_back(unit_count, 1);
      if (!config.context_unit_counts.empty()) {
        const auto order =
            argsort(generate_uniforms(get_stream(StreamId::kContext, l), task, unit_count));
        for (int position = config.context_unit_counts[l]; position < unit_count; ++position)
          mask[l][order[position]] = 0;
      }
      ++l;
    }
    return mask;
  }

  // Returns the index of the image that `draw` stands for, under this trial's class order.
  std::size_t get_image(const network::ExampleSet& source,
                        const network::SampledExample& draw) const {
    if (config.shuffled_class_count == 0) return source.order[draw.example];
    const std::vector<std::uint32_t>& starts = source.class_starts;
    std::vector<int> classes;
    for (int k = 0; k + 1 < std::ssize(starts); ++k) {
      if (starts[k] < starts[k + 1]) classes.push_back(k);
    }
    const int replacement =
        shuffle_items(classes, StreamId::kClassOrder,
                      0)[std::ranges::find(classes, draw.label) - classes.begin()];
    return source.order[starts[replacement] + draw.example - starts[draw.label]];
  }

  // `factors` has one entry per hidden unit, concatenated over the layers.
  Example make_example(const network::ExampleSet& source, const network::SampledExample& draw,
                       int phase, const Vector& factors) const {
    const network::InputConfig& inputs = config.inputs;
    const int row_count = inputs.height;
    const int column_count = inputs.width;
    const int padding = inputs.padding;
    const std::size_t image = get_image(source, draw);
    const std::size_t first = image * row_count * column_count;
    Vector x;
    for (int row = -padding; row < row_count + padding; ++row) {
      for (int column = -padding; column < column_count + padding; ++column) {
        const bool is_inside = row >= 0 && row < row_count && column >= 0 && column < column_count;
        const std::size_t index = first + (row * column_count + column);
        double feature = 0;
        if (is_inside) feature = inputs.real_valued ? source.values[index] : source.bytes[index];
        x.push_back((feature / inputs.divisor - inputs.mean) / inputs.stddev);
      }
    }
    const network::Task& task = config.tasks[draw.task];
    if (task.permuted) x = shuffle_items(x, StreamId::kPixelOrder, draw.task);

    Matrix mask = get_context_mask(draw.task);
    for (std::size_t unit = 0; Vector& layer : mask) {
      for (double& factor : layer) factor *= factors[unit++];
    }
    const network::OutputRange active_outputs = config.phases[phase].active_outputs[draw.task];
    Vector real_targets;
    if (config.regression)
      real_targets.assign_range(
          source.targets.subspan(image * config.output_count, config.output_count));
    return {std::move(x),       task.targets[draw.label], active_outputs.first,
            active_outputs.end, std::move(mask),          std::move(real_targets)};
  }
};

}  // namespace learnsim::reference
