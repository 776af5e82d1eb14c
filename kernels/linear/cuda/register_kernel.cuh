// The GPU kernel for all but the largest shapes. With an ExactShape, which NVRTC compiles, D stays
// in registers for the whole launch. With a RuntimeShape, which is precompiled, the same operations
// run in the same order on tiles in memory, so the results are bit-identical (see arithmetic.cuh).
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the output error e, the output
// perturbation z, the matrix Z of weight perturbations and the per-output update u.
#pragma once

#include <cstdint>

#include "kernels/cuda/reductions.cuh"
#include "kernels/linear/cuda/arithmetic.cuh"
#include "kernels/linear/cuda/register_draws.cuh"
#include "kernels/linear/learner.h"

namespace learnsim::linear {

// One thread's tile of a trial's D. blockIdx.y is the variant index.
template <class Rule, class Real, class Shape>
class RegisterTile {
  using RuleLearner = Learner<Rule, Real, false>;

 public:
  __device__ __forceinline__ RegisterTile(const LaunchParams<Real>& params, const Shape& shape)
      : params_(params),
        variant_(params.variants[blockIdx.y]),
        shape_(shape),
        group_(shape.get()) {}

  __device__ __forceinline__ void advance() {
    if (variant_.segment_count == 0) return;
    const RegisterShape shape = shape_.get();
    const int trial = group_.trial;
    Real* const state =
        variant_.state + threadIdx.x +
        std::int64_t{blockIdx.x} * shape.tile_rows * shape.tile_columns * shape.threads_per_block;
    Tile tile(shape_, state);
    for_each_entry([&](int index, int /*column*/) {
      tile[index] = state[std::int64_t{index} * shape.threads_per_block];
    });
    int exponent = variant_.exponents[trial];
    RuleLearner learner = {};
    if (shape.has_feature(kErrorFeedback))
      learner.mean_error = {variant_.mean_error[trial], variant_.mean_error_residuals[trial]};

    const NoiseParams<Real> noise_params = load_noise_params();
    const StepParams<Real>* step_params = variant_.step_params;
    for (int segment_index = 0; segment_index < variant_.segment_count; ++segment_index) {
      const Segment& segment = variant_.segments[segment_index];
      learner.scale_factors = compute_scale_factors<false>(noise_params, segment, exponent);
      const std::uint32_t end = segment.first_step + segment.step_count;
#pragma unroll 1
      for (std::uint32_t step = segment.first_step; step < end; ++step, ++step_params) {
        run_step(tile, learner, noise_params, step, *step_params);
      }
      const RescaleResult<Real> rescale_result =
          end_segment(segment.min_exponent, compute_squared_norm(tile, noise_params), exponent,
                      learner.mean_error.value, learner.mean_error.residual);
      if (group_.rank == 0) record_error(params_, variant_, segment, trial, rescale_result.error);
      for_each_entry([&](int index, int /*column*/) { tile[index] *= rescale_result.factor; });
    }

    for_each_entry([&](int index, int /*column*/) {
      state[std::int64_t{index} * shape.threads_per_block] = tile[index];
    });
    if (group_.rank != 0) return;
    variant_.exponents[trial] = exponent;
    if (!shape.has_feature(kErrorFeedback)) return;
    variant_.mean_error[trial] = learner.mean_error.value;
    variant_.mean_error_residuals[trial] = learner.mean_error.residual;
  }

 private:
  using Tile = typename Shape::template Tile<Real>;
  using Draws = StepDraws<Rule, Real, Shape>;
  static constexpr bool kPerturbsWeights = Rule::kPerturbs == Perturbs::kWeights;

  // The unused parameters are replaced by constants, so that an exact kernel has no code for them.
  __device__ __forceinline__ NoiseParams<Real> load_noise_params() const {
    const RegisterShape shape = shape_.get();
    NoiseParams<Real> noise_params = variant_.noise_params;
    if (!shape.has_feature(kInputSpectrum)) noise_params.input_stddevs = nullptr;
    if (!shape.has_feature(kBaselineNoise)) noise_params.baseline_noise = 0;
    if (!shape.has_feature(kErrorFeedback)) noise_params.feedback = {};
    noise_params.has_reward_noise = shape.has_feature(kRewardNoise);
    return noise_params;
  }

  // Calls body(index, column) for each entry of the tile, in row-major order.
  template <class Body>
  __device__ __forceinline__ void for_each_entry(const Body& body) const {
    const RegisterShape shape = shape_.get();
#pragma unroll(Shape::kOuterUnrollCount)
    for (int row = 0; row < shape.tile_rows; ++row) {
#pragma unroll(Shape::kOuterUnrollCount)
      for (int column = 0; column < shape.tile_columns; ++column) {
        body(row * shape.tile_columns + column, column);
      }
    }
  }

  // Sums the first `count` of `sums` over the trial's threads whose ranks differ only in the bits
  // with values of `first_bit` or more. It also acts as a barrier for the thread group.
  template <int kCapacity>
  __device__ __forceinline__ void group_reduce_sum(Real (&sums)[kCapacity], int count,
                                                   int first_bit) const {
    const RegisterShape shape = shape_.get();
#pragma unroll
    for (int k = 0; k < kCapacity; ++k) {
      if (k < count) sums[k] = gpu::warp_reduce_sum(sums[k], first_bit, shape.threads_per_trial);
    }
    if (count > 0 && shape.threads_per_trial > gpu::kWarpSize) {
      gpu::threadblock_reduce_sum(sums, shape.threads_per_trial / gpu::kWarpSize,
                                  gpu::get_shared_memory<Real>() + shape.draw_stride);
    } else {
      synchronize_group(shape);
    }
  }

  // Returns the dot product of a row of `matrix` with x, summed over the threads that share the
  // row.
  template <class Matrix>
  __device__ __forceinline__ Real compute_row_product(Matrix& matrix, int row,
                                                      const Draws& draws) const {
    const RegisterShape shape = shape_.get();
    Real sum = matrix[row * shape.tile_columns] * draws.x[0];
#pragma unroll(Shape::kInnerUnrollCount)
    for (int column = 1; column < shape.tile_columns; ++column)
      sum = multiply_add(matrix[row * shape.tile_columns + column], draws.x[column], sum);
    return gpu::warp_reduce_sum(sum, 1, shape.thread_columns);
  }

  __device__ __forceinline__ void run_step(Tile& tile, RuleLearner& learner,
                                           const NoiseParams<Real>& noise_params,
                                           std::uint32_t step,
                                           const StepParams<Real> step_params) const {
    const RegisterShape shape = shape_.get();
    const DrawSource<Real, Shape> source = {params_, group_, noise_params.input_stddevs, step};
    Draws draws;
    draws.generate(shape_, source);

    Real e[Shape::template kMaxTileRows<Real>];
    Real sums[RuleLearner::kSumCapacity] = {};
    NormalBlock<Real> teacher = {};
    NormalBlock<Real> baseline = {};
#pragma unroll(Shape::kOuterUnrollCount)
    for (int row = 0; row < shape.tile_rows; ++row) {
      Real z = 0;
      if constexpr (kPerturbsWeights) {
        draws.generate_weight_row(shape_, source, row);
        z = compute_row_product(draws.z, row, draws);
      } else if constexpr (Rule::kPerturbs == Perturbs::kOutputs) {
        z = draws.z[row];
      }
      e[row] = compute_row_product(tile, row, draws);
      if (shape.has_feature(kTeacherNoise)) {
        const Real normal = source.get_output_noise(shape, StreamId::kTeacherNoise,
                                                    shape.teacher_offset, row, teacher);
        e[row] = multiply_add(-learner.get_teacher_noise_scale(step_params), normal, e[row]);
      }
      const Real baseline_normal =
          Rule::kTakesBaselineNoise && shape.has_feature(kBaselineNoise)
              ? source.get_output_noise(shape, StreamId::kBaselinePerturbation,
                                        shape.baseline_offset, row, baseline)
              : 0;
      learner.accumulate_sums(noise_params, e[row], z, baseline_normal, sums);
    }
    group_reduce_sum(sums, Rule::kSums + (shape.has_feature(kErrorFeedback) ? 1 : 0),
                     shape.thread_columns);

    const Real signal = learner.compute_signal(noise_params, step_params, sums, draws.reward);
#pragma unroll(Shape::kOuterUnrollCount)
    for (int row = 0; row < shape.tile_rows; ++row) {
      const Real z = Rule::kPerturbs == Perturbs::kOutputs ? draws.z[row] : 0;
      const Real u = Rule::change(signal, e[row], z);
#pragma unroll(Shape::kInnerUnrollCount)
      for (int column = 0; column < shape.tile_columns; ++column) {
        const int index = row * shape.tile_columns + column;
        if constexpr (kPerturbsWeights) {
          tile[index] += Rule::change(signal, e[row], draws.z[index]);
        } else {
          tile[index] = multiply_add(u, draws.x[column], tile[index]);
        }
      }
    }
  }

  __device__ __forceinline__ Real
  compute_squared_norm(Tile& tile, const NoiseParams<Real>& noise_params) const {
    const RegisterShape shape = shape_.get();
    Real sum[1] = {};
    for_each_entry([&](int index, int column) {
      Real entry = tile[index];
      if (shape.has_feature(kInputSpectrum))
        entry *= noise_params.input_stddevs[group_.first_column + column];
      sum[0] = multiply_add(entry, entry, sum[0]);
    });
    synchronize_group(shape);  // the last step may still be reading the scratch buffer
    group_reduce_sum(sum, 1, 1);
    return sum[0];
  }

  const LaunchParams<Real>& params_;
  const VariantParams<Real>& variant_;
  const Shape& shape_;
  const ThreadGroup group_;
};

template <class Rule, class Real, class Shape>
__global__ void __launch_bounds__(Shape::kMaxThreadsPerBlock)
    advance_in_registers(const __grid_constant__ LaunchParams<Real> params,
                         const __grid_constant__ Shape shape) {
  RegisterTile<Rule, Real, Shape>(params, shape).advance();
}

}  // namespace learnsim::linear
