// Evaluates the networks in the GPU's arenas on byte images, with all the layers in one kernel.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cuda/resource_cache.h"
#include "kernels/network/layered/cuda/arenas.h"
#include "kernels/network/layered/evaluation_plan.h"
#include "kernels/network/layered/layout.h"

namespace learnsim::network {

// A tile of images as examples of one task.
struct TaskTile {
  ImageTile images;
  int task;
  int target;
  OutputRange active_outputs;
  int summed_count;  // in the first tile of a task, the task's tile count; otherwise 0
};

struct EvaluationParams {
  EvaluationPlan plan;
  int layer_count = 0;
  Layer layers[kMaxHiddenLayerCount + 1] = {};
  int activation = 0;
  int loss = 0;

  int pixel_count = 0;
  int class_count = 0;
  float pixel_scale = 0;  // the change of an input per unit of its byte
  const int* pixel_indices = nullptr;
  const std::uint8_t* image_bytes = nullptr;
  const TaskTile* tiles = nullptr;
  unsigned tile_count = 0;
  float* workspaces = nullptr;  // [block], or null if they are in shared memory

  // The pre-activations for a blank image.
  ArenaOffset<float> first_layer_biases = {};
  ArenaOffset<int> pixel_to_input = {};
  ArenaOffset<int> correct_counts = {};
  ArenaOffset<double> loss_sums = {};
  ArenaOffset<int> diverged = {};
};

class FusedEvaluator {
 public:
  // `config` and `data` must outlive the evaluator, and EvaluationPlan must implement `config`.
  FusedEvaluator(const TrainingConfig& config, const TrainingData& data, const ArenaLayout& layout);

  // Adds each network's scores to its correct_counts and loss_sums. Each hidden layer's step_mask
  // must hold its output scales. It overwrites the first layer's pre_activations.
  void accumulate_scores(const GpuArenas& arenas, int phase);

 private:
  void upload_task_tiles(int phase);

  const TrainingConfig& config_;
  const ImageTiles& image_tiles_;
  gpu::SharedBuffer pixel_indices_;
  gpu::SharedBuffer image_bytes_;
  int uploaded_phase_ = -1;
  gpu::Buffer<TaskTile> task_tiles_;
  EvaluationParams params_;
};

}  // namespace learnsim::network
