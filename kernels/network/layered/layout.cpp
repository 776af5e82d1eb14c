#include <algorithm>
#include <bit>
#include <span>

#include "kernels/common/assert.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/layered/estimators.h"
#include "kernels/network/layered/factory.h"
#include "kernels/network/layered/layout.h"

namespace learnsim::network {
namespace {

// Calls body(offset in floats within the arena) for each weight, in the canonical order of
// NetworkState.
template <class Body>
void for_each_weight(const ArenaLayout& layout, const Body& body) {
  const auto visit = [&](const Layer& layer, int input, int unit) {
    body(layer.weights.origin.offset / sizeof(float) + input * layer.weights.stride + unit);
  };
  const Layer& output_layer = layout.layers.back();
  for (const Layer& layer : layout.layers) {
    for (int input = 0; input < layer.fan_in && &layer != &output_layer; ++input) {
      for (int unit = 0; unit < layer.unit_count; ++unit) visit(layer, input, unit);
    }
    for (int unit = 0; unit < output_layer.unit_count && &layer == &output_layer; ++unit) {
      for (int input = 0; input < output_layer.fan_in; ++input) visit(output_layer, input, unit);
    }
    for (int unit = 0; unit < layer.unit_count; ++unit) visit(layer, layer.bias_index, unit);
  }
}

}  // namespace

template <class T>
ArenaOffset<T> ArenaLayout::allocate(std::ptrdiff_t count) {
  const ArenaOffset<T> arena_offset = {byte_count};
  const auto padded_bytes = round_up<std::ptrdiff_t>(count * sizeof(T), alignment_ * sizeof(float));
  arrays.push_back({{{byte_count}, padded_bytes / std::ptrdiff_t{sizeof(float)}}, 1});
  byte_count += padded_bytes;
  return arena_offset;
}

// A stride that is an odd multiple of the alignment maps consecutive rows to different cache sets,
// or to different banks of shared memory.
ArenaMatrix ArenaLayout::allocate(int row_count, int column_count) {
  const std::ptrdiff_t stride = round_up(column_count, alignment_) | alignment_;
  const ArenaMatrix matrix = {allocate<float>(row_count * stride), stride};
  arrays.back() = {matrix, row_count};
  return matrix;
}

// Allocates a copy of the first `array_count` arrays, and returns its offset in floats.
std::ptrdiff_t ArenaLayout::duplicate_arrays(std::size_t array_count, bool is_omitted) {
  const std::ptrdiff_t offset = byte_count / std::ptrdiff_t{sizeof(float)};
  for (std::size_t index = 0; index < array_count; ++index) {
    const auto [matrix, row_count] = arrays[index];
    allocate(is_omitted ? 0 : row_count, static_cast<int>(matrix.stride));
  }
  return offset;
}

ArenaLayout::ArenaLayout(const TrainingConfig& config, int evaluation_batch_size, ArenaKind kind)
    : StepLayout(), alignment_(kind == ArenaKind::kCompact ? 4 : kFloatsPerCacheLine) {
  const bool is_compact = kind == ArenaKind::kCompact;
  LEARNSIM_EXPECT(config.hidden_widths.size() <= kMaxHiddenLayerCount);
  max_row_count = evaluation_batch_size;
  layers.count = static_cast<int>(config.hidden_widths.size()) + 1;
  const std::span<Layer> all_layers(layers.entries, layers.size());
  const auto allocate_weights = [&](const Layer& layer) {
    if (is_compact) return allocate(layer.index == 0 ? 0 : layer.bias_index + 1, layer.unit_count);
    return allocate(layer.bias_index + 4, layer.unit_count);  // GPU GEMM sizes are multiples of 4
  };
  const EstimatorTraits estimator = get_estimator_traits(config.estimator);
  LEARNSIM_EXPECT(LayeredEngine::can_implement(config));
  LEARNSIM_EXPECT(estimator.uses_perturbation == (config.perturbation.sigma > 0));
  LEARNSIM_EXPECT(config.context_unit_counts.empty() ||
                  config.context_unit_counts.size() == config.hidden_widths.size());
  for (const Phase& phase : config.phases)
    max_row_count = std::max(max_row_count, phase.batch_size + config.replay.batch_size);

  for (int index = 0; Layer& layer : all_layers) {
    layer.fan_in = index == 0 ? config.inputs.get_input_count() : config.hidden_widths[index - 1];
    layer.bias_index = round_up(layer.fan_in, kFloatsPerCacheLine);
    layer.unit_count = index < std::ssize(config.hidden_widths) ? config.hidden_widths[index]
                                                                : config.output_count;
    layer.index = index++;
    layer.weights = allocate_weights(layer);
  }
  parameter_count = byte_count / std::ptrdiff_t{sizeof(float)};
  const auto allocate_state = [&](bool is_required) -> std::ptrdiff_t {
    return is_required ? duplicate_arrays(layers.size()) : 0;
  };
  Optimizers::visit(config.optimizer.kind, [&]<class Optimizer>(Optimizer) {
    state_offsets.m = allocate_state(Optimizer::has_first_moment(config.optimizer));
    state_offsets.v = allocate_state(Optimizer::kHasSecondMoment);
  });
  state_offsets.importance = allocate_state(config.penalty.kind != PenaltySettings::Kind::kNone);
  state_offsets.anchor = allocate_state(config.penalty.kind != PenaltySettings::Kind::kNone);
  state_offsets.path_integral = allocate_state(config.penalty.kind == PenaltySettings::Kind::kSi);
  if (config.compensated_sums) state_offsets.residual = duplicate_arrays(arrays.size());
  state_offsets.snapshot = duplicate_arrays(layers.size(), /*is_omitted=*/is_compact);
  if (config.metrics.alignment) {
    estimate_offset = duplicate_arrays(layers.size(), /*is_omitted=*/is_compact);
    gradient_offset = duplicate_arrays(layers.size(), /*is_omitted=*/is_compact);
  }
  has_first_layer_access = estimator.accesses_first_layer_weights;

  const auto task_count = static_cast<int>(config.tasks.size());
  const bool has_masks = std::ranges::any_of(config.phases, [](const Phase& phase) {
    return has_per_example_masks(get_gate_requirements(phase.gate));
  });
  for (Layer& layer : all_layers) {
    layer.inputs =
        allocate(is_compact && layer.index == 0 ? 0 : max_row_count, layer.bias_index + 1);
    if (layer.index > 0) all_layers[layer.index - 1].gated_outputs = layer.inputs;
    layer.pre_activations = allocate(max_row_count, layer.unit_count);
    layer.deltas = allocate(max_row_count, layer.unit_count);
    if (estimator.needs_unit_scratch)
      layer.unit_scratch = allocate(max_row_count, layer.unit_count + kFloatsPerCacheLine);
    if (estimator.needs_weight_scratch && (layer.index > 0 || has_first_layer_access))
      layer.weight_scratch = allocate_weights(layer);
    if (&layer == &layers.back()) break;
    if (estimator.needs_output_scratch)
      layer.weight_scratch = allocate(config.output_count, layer.unit_count);
    layer.outputs = estimator.needs_pre_activations ? allocate(max_row_count, layer.unit_count)
                                                    : layer.pre_activations;
    layer.context_masks =
        allocate(config.context_unit_counts.empty() ? 1 : task_count, layer.unit_count);
    if (config.context_unit_counts.empty()) layer.context_masks.stride = 0;
    if (has_masks) layer.masks = allocate(is_compact ? 0 : max_row_count, layer.unit_count);
    layer.step_mask = allocate<float>(layer.unit_count);
    layer.value_residual_offset =
        config.compensated_sums ? round_up(layer.unit_count, kFloatsPerCacheLine) : 0;
    layer.unit_values = allocate<float>(layer.value_residual_offset + layer.unit_count);
    layer.usage_counts = allocate<int>(layer.unit_count);
    layer.value_credits = allocate<float>(max_row_count);
  }

  pixel_to_input = allocate<int>(
      is_compact ? 0 : std::ptrdiff_t{task_count} * config.inputs.height * config.inputs.width);
  examples = allocate<BatchExample>(max_row_count);
  scaled_squared_errors = allocate<float>(max_row_count);
  example_scalars = allocate<float>(max_row_count);
  is_correct = allocate<int>(max_row_count);
  batch_scalar = allocate<float>(estimator.supplies_weight_gradient ? 1 : 0);
  online_scores = allocate<OnlineScores>(1);
  detector = allocate<CusumDetector>(1);
  rate = allocate<float>(1);
  const int scored_task_count = is_compact ? 0 : task_count;
  correct_counts = allocate<int>(scored_task_count * std::ssize(config.tasks.front().targets));
  loss_sums = allocate<double>(scored_task_count);
  diverged = allocate<int>(1);
  for (Layer& layer : all_layers) layer.margin = allocate<WeightMargin>(1);
  squared_weight_changes = allocate<float>(is_compact ? 0 : config.get_hidden_unit_count());
  class_order = allocate<std::uint32_t>(is_compact ? 0 : config.shuffled_class_count);
  const int measured_layer_count =
      config.metrics.has_layer_measurements() && !is_compact ? layers.count : 0;
  measured_terms = allocate(measured_layer_count,
                            std::ranges::max(all_layers, {}, &Layer::bias_index).bias_index + 1);
  measured_sums = allocate<double>(std::ptrdiff_t{measured_layer_count} * kMeasuredSumsPerLayer);
  byte_count =
      round_up<std::ptrdiff_t>(byte_count, 256);  // the largest alignment that affects cuBLAS
}

std::vector<std::ptrdiff_t> get_state_offsets(const ArenaLayout& layout) {
  const ParameterStateOffsets& offsets = layout.state_offsets;
  std::vector<std::ptrdiff_t> state = {offsets.m, offsets.v, offsets.importance, offsets.anchor,
                                       offsets.path_integral};
  std::erase(state, 0);
  return state;
}

std::vector<float> to_canonical_order(const ArenaLayout& layout,
                                      const std::vector<float>& arena_weights) {
  std::vector<float> canonical;
  canonical.reserve(arena_weights.size());
  for_each_weight(layout, [&](std::size_t offset) { canonical.push_back(arena_weights[offset]); });
  return canonical;
}

void write_network_state(const ArenaLayout& layout, const NetworkState& network,
                         const TrialArena& trial) {
  LEARNSIM_EXPECT(network.parameter_state.size() == get_state_offsets(layout).size());
  const auto write = [&](const std::vector<float>& canonical, std::ptrdiff_t state_offset) {
    float* arena_weights = trial[ArenaOffset<float>()] + state_offset;
    const float* next = canonical.data();
    for_each_weight(layout, [&](std::size_t offset) { arena_weights[offset] = *next++; });
  };
  std::vector<float> weights = network.weights;
  weights.insert(weights.end(), network.output_biases.begin(), network.output_biases.end());
  write(weights, 0);
  for (std::size_t index = 0; const std::ptrdiff_t state_offset : get_state_offsets(layout)) {
    write(network.parameter_state.at(index++), state_offset);
  }
  for (int first_unit = 0;
       const Layer& layer : std::span(layout.layers).first(layout.layers.size() - 1)) {
    std::copy_n(&network.unit_values[first_unit], layer.unit_count, trial[layer.unit_values]);
    std::copy_n(&network.usage_counts[first_unit], layer.unit_count, trial[layer.usage_counts]);
    first_unit += layer.unit_count;
  }
  *trial[layout.detector] = network.detector;
  *trial[layout.online_scores] = network.online_scores;
}

int get_gpu_group_size(const ArenaLayout& layout) {
  if (layout.max_row_count == 1) return 1;  // cuBLAS is never called
  // One cuBLAS call should fill a large GPU, which takes more trials of a smaller network. A batch
  // is padded to whole groups, and a group is the smallest allocation, so it is limited to 512 MB.
  const auto size = std::clamp<std::size_t>((1L << 23) / layout.parameter_count, 16, 64);
  return static_cast<int>(
      std::bit_floor(std::clamp<std::size_t>((1L << 29) / layout.byte_count, 1, size)));
}

}  // namespace learnsim::network
