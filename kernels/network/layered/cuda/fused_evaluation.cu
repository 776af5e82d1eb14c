#include <algorithm>
#include <span>
#include <vector>

#include "kernels/common/assert.h"
#include "kernels/network/layered/cuda/evaluation_kernels.cuh"
#include "kernels/network/layered/cuda/fused_evaluation.h"

namespace learnsim::network {
namespace {

template <class T>
gpu::SharedBuffer upload_shared(const std::vector<T>& values) {
  return gpu::WorkerResources::upload_dataset(std::as_bytes(std::span(values)));
}

gpu::LaunchConfig make_thread_grid(unsigned thread_count) {
  constexpr unsigned kThreadsPerBlock = 128;
  return {ceil_div(thread_count, kThreadsPerBlock), kThreadsPerBlock};
}

}  // namespace

FusedEvaluator::FusedEvaluator(const TrainingConfig& config, const TrainingData& data,
                               const ArenaLayout& layout)
    : config_(config),
      image_tiles_(data.get_evaluation_tiles()),
      pixel_indices_(upload_shared(image_tiles_.pixel_indices)),
      image_bytes_(upload_shared(image_tiles_.bytes)),
      params_{.plan = EvaluationPlan(config),
              .layer_count = static_cast<int>(layout.layers.size()),
              .activation = config.activation,
              .loss = config.loss,
              .pixel_count = data.pixel_count,
              .class_count = data.get_class_count(),
              .pixel_scale = 1 / (static_cast<float>(config.inputs.divisor) * config.inputs.stddev),
              .pixel_indices = reinterpret_cast<const int*>(pixel_indices_->data()),
              .image_bytes = reinterpret_cast<const std::uint8_t*>(image_bytes_->data()),
              .pixel_to_input = layout.pixel_to_input,
              .correct_counts = layout.correct_counts,
              .loss_sums = layout.loss_sums,
              .diverged = layout.diverged} {
  LEARNSIM_EXPECT(EvaluationPlan::can_implement(config));
  std::ranges::copy(layout.layers, params_.layers);
  const Layer& layer = layout.layers.front();
  const std::ptrdiff_t bias_row_offset =
      layer.bias_index * layer.weights.stride * std::ptrdiff_t{sizeof(float)};
  params_.first_layer_biases =
      config.inputs.mean != 0 ? layer.pre_activations.origin
                              : ArenaOffset<float>{layer.weights.origin.offset + bias_row_offset};
}

void FusedEvaluator::upload_task_tiles(int phase) {
  std::vector<TaskTile> tiles;
  for (int task = 0; task < std::ssize(config_.tasks); ++task) {
    const OutputRange active_outputs = config_.phases[phase].active_outputs.at(task);
    if (active_outputs.first == active_outputs.end) continue;
    const std::size_t first = tiles.size();
    for (const ImageTile& images : image_tiles_.tiles) {
      const int target = config_.tasks[task].targets[images.label];
      if (target == kNotInTask) continue;
      tiles.push_back({images, task, target, active_outputs, 0});
      ++tiles[first].summed_count;
    }
  }
  task_tiles_ = gpu::Buffer<TaskTile>(std::span<const TaskTile>(tiles));
  params_.tiles = task_tiles_.data();
  params_.tile_count = tiles.size();
  uploaded_phase_ = phase;
}

void FusedEvaluator::accumulate_scores(const GpuArenas& arenas, int phase) {
  if (phase != uploaded_phase_) upload_task_tiles(phase);
  const unsigned tile_count = params_.tile_count;
  if (tile_count == 0) return;
  const unsigned network_count = arenas.get_network_count();
  const unsigned networks_per_launch =
      std::clamp(EvaluationPlan::kMaxTilesPerLaunch / tile_count, 1U, network_count);
  const gpu::Buffer<double> tile_losses(std::size_t{networks_per_launch} * tile_count);

  const gpu::DeviceInfo& device = gpu::get_selected_device();
  const std::size_t workspace_bytes = params_.plan.get_workspace_bytes();
  std::size_t shared_bytes = sizeof(EvaluationStorage) + workspace_bytes;
  unsigned max_block_count = tile_losses.size();
  gpu::Buffer<float> workspaces;
  if (shared_bytes > device.shared_memory_bytes) {
    shared_bytes = sizeof(EvaluationStorage);
    // The registers allow one block on each multiprocessor.
    max_block_count = std::min<unsigned>(
        max_block_count, std::min(device.multiprocessor_count, EvaluationPlan::kMaxWorkspaceCount));
    workspaces = gpu::Buffer<float>(max_block_count * workspace_bytes / sizeof(float));
  }
  params_.workspaces = workspaces.data();

  for (unsigned first = 0; first < network_count; first += networks_per_launch) {
    const NetworkRange networks = {arenas, first,
                                   std::min(networks_per_launch, network_count - first)};
    if (config_.inputs.mean != 0) {
      gpu::launch(compute_first_layer_biases,
                  make_thread_grid(networks.count * params_.layers[0].unit_count), params_,
                  networks, config_.inputs.get_zero_pixel_input());
    }
    gpu::launch(evaluate_tiles,
                {std::min(max_block_count, networks.count * tile_count), kEvaluationThreadCount,
                 shared_bytes},
                params_, networks, tile_losses.data());
    gpu::launch(sum_tile_losses, make_thread_grid(networks.count * tile_count), params_, networks,
                tile_losses.data());
  }
}

}  // namespace learnsim::network
