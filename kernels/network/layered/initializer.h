// Writes the initial weights and the constant arrays to the zeroed arenas of a back end's trials.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/network/layered/arena_access.h"
#include "kernels/network/layered/batch_pass.h"
#include "kernels/network/layered/regularizers/context.h"
#include "kernels/network/layered/sampling_ops.h"

namespace learnsim::network {

template <LayeredBackend Backend>
class ArenaInitializer {
 public:
  ArenaInitializer(Backend& backend, std::span<const TrainingConfig> variants,
                   const ArenaLayout& layout)
      : backend_(backend), variants_(variants), layout_(layout) {}

  void initialize_arenas() {
    const Layer& output_layer = layout_.layers.back();
    for (const Layer& layer : layout_.layers)
      backend_.parallel_for(InitializeBiasInputs{layer}, layout_.max_row_count);
    for (const Layer& layer : list_hidden_layers(layout_)) {
      backend_.parallel_for(InitializeUnitValues{layer}, layer.unit_count);
      for_each_variant(backend_, [&](int variant) {
        const TrainingConfig& config = variants_[variant];
        const InitializeWeights op = {layer, output_layer, config.initialization,
                                      config.uniform_biases, layer.index + 1 == output_layer.index};
        backend_.parallel_for(op, op.get_item_count());
        Estimators::visit(config.estimator, [&]<class Estimator>(Estimator) {
          Estimator::initialize(backend_, config, layout_, layer);
        });
        compute_context_masks(config, layer);
      });
    }
    if (config_.uniform_biases)
      backend_.parallel_for(InitializeOutputBiases{output_layer}, output_layer.unit_count);
    if (layout_.state_offsets.anchor != 0)
      launch_over_weights<CopyWeights>(backend_, layout_, layout_.state_offsets.anchor);
    build_index_tables();
  }

  // Fills the arenas' constant arrays of indices.
  void build_index_tables() {
    if (const int class_count = config_.shuffled_class_count; class_count > 0) {
      backend_.parallel_for(
          ShuffleClasses{layout_.class_order, static_cast<std::uint32_t>(class_count)},
          class_count);
    }
    for (int task_index = 0; const Task& task : config_.tasks) {
      backend_.parallel_for(
          BuildPixelToInputMap{config_.inputs, layout_.pixel_to_input, task_index++, task.permuted},
          config_.inputs.get_input_count());
    }
  }

 private:
  void compute_context_masks(const TrainingConfig& config, const Layer& layer) {
    MaskParams mask_params = {
        layer, {.unit_count = layer.unit_count}, StreamId::kContext, 0, layer.context_masks.origin};
    if (config_.context_unit_counts.empty())
      return backend_.template compute_dropout_mask<NoGate>(mask_params);
    mask_params.settings.kept_count = config.context_unit_counts[layer.index];
    for (; mask_params.step < config_.tasks.size(); ++mask_params.step) {
      backend_.template compute_dropout_mask<ContextGate>(mask_params);
      mask_params.mask.offset += layer.context_masks.stride * std::ptrdiff_t{sizeof(float)};
    }
  }

  Backend& backend_;
  std::span<const TrainingConfig> variants_;
  const TrainingConfig& config_ = variants_.front();  // for the fields that all variants share
  const ArenaLayout& layout_;
};

}  // namespace learnsim::network
