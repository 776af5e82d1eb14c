// The layered engine's GPU back end, which runs a batch of trials of one or more variants.
// backend.h documents each function. An "op" is a per-element function that the back end launches,
// and an "arena" is one trial's memory block (layout.h).
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cuda/resource_cache.h"
#include "kernels/network/layered/cuda/command_queue.cuh"
#include "kernels/network/layered/cuda/fused_evaluation.h"
#include "kernels/network/layered/factory.h"
#include "kernels/network/layered/layered_trainer.h"

namespace learnsim::network {

using gpu::Buffer;

// cuBLAS selects its kernel by the GEMM batch count, so it is always called with a full group of
// trials. The arenas that pad the last group stay 0.
class GpuBackend {
 public:
  static constexpr int kEvaluationBatchSize = kGpuEvaluationBatchSize;
  struct Scope {};

  GpuBackend(const ArenaLayout& layout, std::uint64_t seed, std::uint32_t first_trial,
             int trial_count, const PollCallback& /*poll*/, int variant_count = 1)
      : group_size_(get_gpu_group_size(layout)),
        memory_(layout.byte_count * round_up(variant_count * trial_count, group_size_)),
        gradients_(layout.parameter_count * group_size_),
        arenas_{{memory_.data(), seed, first_trial},
                layout.byte_count,
                static_cast<unsigned>(trial_count),
                static_cast<unsigned>(variant_count)},
        queue_(arenas_, group_size_) {
    gpu::clear(memory_.data(), memory_.size());
  }

  template <class Body>
  void for_each_variant(const Body& body) {
    queue_.for_each_variant(body);
  }

  template <class Body>
  void run_steps(std::uint32_t first_step, int step_count, const Body& body) {
    queue_.flush();
    for (int index = 0, chunk_step_count = 0; index < step_count; ++index) {
      queue_.for_each_variant([&](int variant) { body(variant, first_step + index); });
      if (++chunk_step_count < kStepsPerChunk && index + 1 < step_count && !queue_.is_table_full())
        continue;
      queue_.flush_as_graph();
      chunk_step_count = 0;
    }
  }

  // Kernels that the calling thread launches afterwards run after all earlier calls.
  GpuArenas get_arenas() {
    queue_.flush();
    return arenas_;
  }

  // Adds to each network's scores, and returns true, if the fused evaluation implements `config`.
  // Only `phase` may differ between calls.
  bool try_fused_evaluation(const TrainingConfig& config, const TrainingData& data,
                            const ArenaLayout& layout, int phase) {
    if (!evaluator_ && EvaluationPlan::can_implement(config))
      evaluator_.emplace(config, data, layout);
    if (evaluator_) evaluator_->accumulate_scores(get_arenas(), phase);
    return evaluator_.has_value();
  }

  void synchronize() {
    queue_.flush();
    gpu::synchronize();
  }

  // The padding arenas stay 0, and the other members hold constants or scratch.
  void transfer_state(StateArchive& archive) {
    auto& [group_size, memory, gradients, arenas, uploaded_buffers, dataset_buffers, evaluator,
           queue] = *this;
    synchronize();
    archive.transfer_gpu_bytes(memory.data(), arenas.pitch * arenas.get_network_count());
  }

  template <class T>
  const T* upload(std::span<const T> values) {
    return reinterpret_cast<const T*>(uploaded_buffers_.emplace_back(std::as_bytes(values)).data());
  }

  template <class T>
  const T* upload_dataset(std::span<const T> values) {
    dataset_buffers_.push_back(gpu::WorkerResources::upload_dataset(std::as_bytes(values)));
    return reinterpret_cast<const T*>(dataset_buffers_.back()->data());
  }

  // `trial_count` must be 1, or the number of networks.
  template <class T>
  std::vector<T> copy_to_host(ArenaOffset<T> arena_offset, std::ptrdiff_t count, int first,
                              int trial_count) {
    if (trial_count == 1) {
      std::vector<T> values(count);
      gpu::copy(values.data(), get_arenas().get_trial(first)[arena_offset], count * sizeof(T));
      return values;
    }
    LEARNSIM_EXPECT(first == 0 && trial_count == static_cast<int>(arenas_.get_network_count()));
    const Buffer<T> gathered(count * trial_count);
    const std::size_t word_count = count * sizeof(T) / sizeof(std::uint32_t);
    parallel_for(
        GatherWords{
            {arena_offset.offset}, word_count, reinterpret_cast<std::uint32_t*>(gathered.data())},
        static_cast<int>(word_count));
    queue_.flush();
    return gathered.download();
  }

  template <class Op>
  void parallel_for(const Op& op, int item_count) {
    queue_.add_task(ItemTask<Op>{op}, item_count);
  }

  template <class Op>
  void parallel_for_2d(const Op& op, int row_count, int column_count) {
    queue_.add_task(MatrixTask<Op>{op, column_count},
                    row_count * ceil_div(column_count, kQuadSize));
  }

  template <class Op>
  void reduce_rows(const Op& op, int row_count, int column_count) {
    queue_.add_task(ReductionTask<Op>{op, column_count}, row_count);
  }

  template <class Gate>
  void compute_dropout_mask(const MaskParams& mask_params) {
    const GateTask<Gate> task = {mask_params};
    queue_.add_task(task, 1, task.get_shared_bytes());
  }

  void draw_uniforms(const Layer& layer, std::uint32_t step, int row_count) {
    const DrawUniforms op = {{layer, step}};
    parallel_for(op, row_count * op.get_quad_count());
  }

  void load_inputs(const InputLoadParams& input_params, int row_count) {
    queue_.add_task(LoadImagesTask{input_params}, row_count);
  }

  void draw_normals(const Layer& layer, std::uint32_t step, int row_count) {
    const DrawNormals op = {{layer, step}};
    parallel_for(op, row_count * op.get_quad_count());
  }

  void forward(const LayerGemm& gemm, const ArenaMatrix& from, const ArenaMatrix& to) {
    const Layer& layer = gemm.layer;
    if (gemm.row_count <= kMaxSmallBatchRows)
      return parallel_for(SmallBatchForward{layer, from, to}, gemm.row_count * layer.unit_count);
    queue_.add_gemm({group_size_, gemm.row_count, pad_dimension(layer.unit_count),
                     pad_dimension(layer.bias_index + 1), make_strided_batch(from),
                     make_strided_batch(layer.weights), make_strided_batch(to),
                     should_use_tf32(gemm)});
  }

  void backward_data(const LayerGemm& gemm, const Layer& previous_layer) {
    const Layer& layer = gemm.layer;
    if (gemm.row_count <= kMaxSmallBatchRows) {
      return reduce_rows(
          SmallBatchBackward{layer, previous_layer.deltas, previous_layer.pre_activations},
          gemm.row_count * previous_layer.unit_count, layer.unit_count);
    }
    queue_.add_gemm({group_size_, gemm.row_count, pad_dimension(previous_layer.unit_count),
                     pad_dimension(layer.unit_count), make_strided_batch(layer.deltas),
                     make_strided_batch(layer.weights, true),
                     make_strided_batch(previous_layer.pre_activations), should_use_tf32(gemm)});
  }

  template <class Op>
  void backward_weights(const LayerGemm& gemm, const Op& op) {
    const Layer& layer = gemm.layer;
    const int quad_count = (layer.bias_index + 1) * ceil_div(layer.unit_count, kQuadSize);
    bool is_vanilla_sgd_step = false;
    if constexpr (requires { op.is_vanilla_sgd(); }) {
      is_vanilla_sgd_step = op.is_vanilla_sgd();
      if (is_vanilla_sgd_step && gemm.row_count > kMaxSmallBatchRows) {
        parallel_for_2d(ScaleDeltas<Op>{op, layer.deltas}, gemm.row_count, layer.unit_count);
        queue_.add_gemm(make_gradient_gemm(gemm, make_strided_batch(layer.weights), true));
        return queue_.add_task(CheckSgdStepTask{layer, gemm.row_count, op.max_input, op.diverged},
                               1, CheckSgdStepTask::kSharedBytes);
      }
    }
    if (gemm.row_count <= kMaxSmallBatchRows) {
      return queue_.add_task(
          SmallBatchUpdateTask<Op>{op, layer, gemm.row_count, is_vanilla_sgd_step}, quad_count);
    }
    const gpu::StridedBatch gradients = {gradients_.data(), layer.weights.stride,
                                         pad_dimension(layer.bias_index + 1) * layer.weights.stride,
                                         false};
    queue_.add_gemm(make_gradient_gemm(gemm, gradients, false),
                    UpdateFromGemmTask<Op>{op, layer.weights, layer.unit_count, gradients},
                    quad_count);
  }

 private:
  // cuBLAS is not called for batches of at most this many rows.
  static constexpr int kMaxSmallBatchRows = 4;
  // The maximum number of training steps in one CUDA graph.
  static constexpr int kStepsPerChunk = 16;

  // Rounds `size` up into the padding, because cuBLAS's fastest kernels need multiples of four.
  static int pad_dimension(int size) { return round_up(size, kQuadSize); }

  // A small product gains nothing from tensor cores.
  static bool should_use_tf32(const LayerGemm& gemm) {
    return gemm.tensor_cores && gemm.layer.fan_in * gemm.layer.unit_count >= 1 << 12;
  }

  gpu::StridedBatch make_strided_batch(const ArenaMatrix& matrix, bool transposed = false) const {
    return {arenas_.first[matrix.origin], matrix.stride,
            arenas_.pitch / std::ptrdiff_t{sizeof(float)}, transposed};
  }

  // Returns the GEMM that writes inputsᵀ × deltas to `destination`, or adds it.
  gpu::BatchedGemmArgs make_gradient_gemm(const LayerGemm& gemm,
                                          const gpu::StridedBatch& destination,
                                          bool accumulate) const {
    const Layer& layer = gemm.layer;
    return {group_size_,
            pad_dimension(layer.bias_index + 1),
            pad_dimension(layer.unit_count),
            gemm.row_count,
            make_strided_batch(layer.inputs, true),
            make_strided_batch(layer.deltas),
            destination,
            should_use_tf32(gemm),
            accumulate};
  }

  int group_size_;
  Buffer<std::byte> memory_;
  Buffer<float> gradients_;  // one layer's weight gradients, for one group of trials
  GpuArenas arenas_;
  std::vector<Buffer<std::byte>> uploaded_buffers_;
  std::vector<gpu::SharedBuffer> dataset_buffers_;
  std::optional<FusedEvaluator> evaluator_;
  CommandQueue queue_;
};

std::unique_ptr<Trainer> make_layered_gpu_trainer(std::span<const TrainingConfig> variants,
                                                  const TrainingData& data, std::uint64_t seed,
                                                  std::uint32_t first_trial, int trial_count,
                                                  GpuBlockTrainerFactory make_block_trainer) {
  const bool is_fused = make_block_trainer != nullptr;
  auto trainer = std::make_unique<LayeredTrainer<GpuBackend>>(
      variants, data, seed, first_trial, trial_count, [] {},
      choose_gpu_evaluation_batch_size(variants.front(), is_fused));
  if (is_fused) trainer->create_block_trainer(make_block_trainer);
  return trainer;
}

}  // namespace learnsim::network
