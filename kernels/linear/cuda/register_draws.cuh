// The random numbers of one step of the register kernel. A thread that runs a whole trial generates
// them in its registers. A group of threads generates them cooperatively, in shared memory.
// kernels/linear/rule.h defines the input x, the output perturbation z and the matrix Z of weight
// perturbations.
#pragma once

#include <cstdint>

#include "kernels/linear/cuda/draws.cuh"
#include "kernels/linear/cuda/shape_policies.cuh"

namespace learnsim::linear {

// The calling thread's position among the threads of its trial.
struct ThreadGroup {
  int index_in_block;
  int trial;
  int rank;  // the thread's index within the group
  int first_row;
  int first_column;

  __device__ __forceinline__ explicit ThreadGroup(const RegisterShape& shape)
      : index_in_block(threadIdx.x / shape.threads_per_trial),
        trial(blockIdx.x * shape.trials_per_block + index_in_block),
        rank(threadIdx.x % shape.threads_per_trial),
        first_row(rank / shape.thread_columns * shape.tile_rows),
        first_column(rank % shape.thread_columns * shape.tile_columns) {}
};

__device__ __forceinline__ void synchronize_group(const RegisterShape& shape) {
  if (shape.threads_per_trial > gpu::kWarpSize) {
    __syncthreads();
  } else if (shape.threads_per_trial > 1) {
    __syncwarp();
  }
}

// The streams of one trial at one step.
template <class Real, class Shape>
struct DrawSource {
  const LaunchParams<Real>& params;
  const ThreadGroup& group;
  const Real* input_stddevs;
  std::uint32_t step;

  __device__ __forceinline__ Real* get_shared_draws(const RegisterShape& shape) const {
    return gpu::get_shared_memory<Real>() + group.index_in_block * shape.draw_stride;
  }

  // The compiler hoists the part of Philox that does not depend on the step out of the step loop,
  // which saves two instructions and costs two registers for each block. Where those would spill,
  // the trial index is made loop-variant: a step is below 2³¹, so the addend is 0.
  __device__ __forceinline__ Stream get_stream(const RegisterShape& shape,
                                               StreamId stream_id) const {
    const int register_count = shape.tile_rows * shape.tile_columns + shape.draw_count * 3 / 2;
    const bool allows_hoisting = shape.noise_features == 0 && register_count < 220 &&
                                 stream_id != StreamId::kWeightPerturbation;
    return params.get_stream(group.trial + (allows_hoisting ? 0 : step >> 31), stream_id);
  }

  // Normals beyond the matrix are 0.
  __device__ __forceinline__ NormalBlock<Real> generate_block(const RegisterShape& shape,
                                                              StreamId stream_id, int block) const {
    const bool is_input = stream_id == StreamId::kInput;
    const Stream stream = get_stream(shape, stream_id);
    const int count = is_input ? shape.input_count : shape.output_count;
    auto normals = Shape::kIsExact
                       ? gpu::generate_normal_block<Real>(stream, step, block, count)
                       : generate_normal_block_out_of_line<Real>(stream, step, block, count);
    if (is_input) scale_by_stddev(normals, input_stddevs, block);
    return normals;
  }

  // Writes the Philox block at `offset` among the step's draws to shared memory.
  __device__ __forceinline__ void generate_shared_block(const RegisterShape& shape,
                                                        int offset) const {
    StreamId stream_id = StreamId::kInput;
    int section_offset = 0;
    const auto try_section = [&](StreamId section_stream_id, int start, int end) {
      if (start == end || offset < start) return;
      stream_id = section_stream_id;
      section_offset = start;
    };
    try_section(StreamId::kPerturbation, shape.z_offset, shape.teacher_offset);
    try_section(StreamId::kTeacherNoise, shape.teacher_offset, shape.baseline_offset);
    try_section(StreamId::kBaselinePerturbation, shape.baseline_offset, shape.reward_offset);
    try_section(StreamId::kRewardNoise, shape.reward_offset, shape.draw_count);
    *reinterpret_cast<NormalBlock<Real>*>(get_shared_draws(shape) + offset) = generate_block(
        shape, stream_id, static_cast<unsigned>(offset - section_offset) / kWordsPerBlock);
  }

  // Returns the normal for `row` of the tile. A group has it in the section at `offset`. A single
  // thread generates four rows at a time in `queue`, to save registers, so rows must come in order.
  __device__ __forceinline__ Real get_output_noise(const RegisterShape& shape, StreamId stream_id,
                                                   int offset, int row,
                                                   NormalBlock<Real>& queue) const {
    if (shape.threads_per_trial > 1) return get_shared_draws(shape)[offset + group.first_row + row];
    if (row % kWordsPerBlock == 0) queue = generate_block(shape, stream_id, row / kWordsPerBlock);
    const Real normal = queue.values[0];
    queue = {{queue.values[1], queue.values[2], queue.values[3], 0}};
    return normal;
  }
};

// The draws that a thread needs until the end of the step, when shared memory may already hold
// those of the next.
template <class Rule, class Real, class Shape>
struct StepDraws {
  Real x[Shape::template kMaxTileColumns<Real>];
  // The tile's part of z, or of Z in row-major order.
  Real z[Rule::kPerturbs == Perturbs::kWeights ? Shape::template kMaxPerturbedEntries<Real>
                                               : Shape::template kMaxTileRows<Real>];
  Real reward;

  // Generates all but Z. It acts as a barrier for the thread group.
  __device__ __forceinline__ void generate(const Shape& policy,
                                           const DrawSource<Real, Shape>& source) {
    constexpr bool kDrawsZ = Rule::kPerturbs == Perturbs::kOutputs;
    const RegisterShape shape = policy.get();
    reward = 0;
    if (shape.threads_per_trial == 1) {
      fill(x, shape.tile_columns,
           [&](int block) { return source.generate_block(shape, StreamId::kInput, block); });
      if constexpr (kDrawsZ) {
        fill(z, shape.tile_rows, [&](int block) {
          return source.generate_block(shape, StreamId::kPerturbation, block);
        });
      }
      if (shape.has_feature(kRewardNoise))
        reward = source.generate_block(shape, StreamId::kRewardNoise, 0).values[0];
      return;
    }

#pragma unroll(Shape::kOuterUnrollCount)
    for (int first = 0; first < shape.draw_count;
         first += kWordsPerBlock * shape.threads_per_trial) {
      const int offset = first + kWordsPerBlock * source.group.rank;
      if (offset < shape.draw_count) source.generate_shared_block(shape, offset);
    }
    synchronize_group(shape);
    const Real* const shared = source.get_shared_draws(shape);
    fill(x, shape.tile_columns, [&](int block) {
      return reinterpret_cast<const NormalBlock<Real>*>(shared + source.group.first_column)[block];
    });
    if constexpr (kDrawsZ) {
#pragma unroll(Shape::kOuterUnrollCount)
      for (int row = 0; row < shape.tile_rows; ++row)
        z[row] = shared[shape.z_offset + source.group.first_row + row];
    }
    if (shape.has_feature(kRewardNoise)) reward = shared[shape.reward_offset];
  }

  __device__ __forceinline__ void generate_weight_row(const Shape& policy,
                                                      const DrawSource<Real, Shape>& source,
                                                      int row) {
    const RegisterShape shape = policy.get();
    const ThreadGroup& group = source.group;
    fill(z + row * shape.tile_columns, shape.tile_columns, [&](int block) {
      return generate_weight_normals<Real>(
          shape, source.get_stream(shape, StreamId::kWeightPerturbation), source.step,
          group.first_row + row, group.first_column / kWordsPerBlock + block);
    });
  }

 private:
  // Sets `count` values from get_block(0), get_block(1) and so on.
  template <class GetBlock>
  static __device__ __forceinline__ void fill(Real* values, int count, const GetBlock& get_block) {
#pragma unroll(Shape::kOuterUnrollCount)
    for (int first = 0; first < count; first += kWordsPerBlock) {
      const NormalBlock<Real> normals = get_block(first / kWordsPerBlock);
#pragma unroll
      for (int k = 0; k < kWordsPerBlock; ++k) {
        if (first + k < count) values[first + k] = normals.values[k];
      }
    }
  }
};

}  // namespace learnsim::linear
