// The GPU kernel for any shape, with one thread block per trial and one thread per output. D is in
// global memory, and each pass over it covers several steps.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the output error e, the output
// perturbation z, the matrix Z of weight perturbations and the per-output update u. The subscripts
// s and t are steps within a block of steps.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/reductions.cuh"
#include "kernels/linear/cuda/arithmetic.cuh"
#include "kernels/linear/cuda/draws.cuh"
#include "kernels/linear/learner.h"

namespace learnsim::linear {

struct GeneralShape {
  int row_count;
  int column_count;

  // D is column-major, so that a warp's accesses coalesce.
  LEARNSIM_INLINE std::int64_t get_state_index(int trial, int row, int column) const {
    return (std::int64_t{trial} * column_count + column) * row_count + row;
  }
};

// One thread's row of D. With steps in blocks (see rule.h), each block of kStepCount steps reads D
// twice and writes it once. Weight perturbation cannot process steps in blocks, and generates Z
// twice instead of storing it.
template <class Rule, class Real>
class GeneralRow {
  using RuleLearner = Learner<Rule, Real, false>;

 public:
  static constexpr int kStepCount = 32 / sizeof(Real);
  using StepValues = gpu::PackedArray<Real, kStepCount>;

  // Shared memory holds the overlaps x_s·x_t, two scratch buffers for reductions, and one buffer
  // that is reused for the teacher noise, z and x.
  static constexpr int kScratchSize = RuleLearner::kSums * gpu::kMaxWarpsPerBlock;
  static constexpr int kDrawsOffset = kStepCount * kStepCount + 2 * kScratchSize;
  static std::size_t get_shared_bytes(int max_dimension) {
    return kDrawsOffset * sizeof(Real) +
           round_up(max_dimension, kWordsPerBlock) * sizeof(StepValues);
  }

  __device__ __forceinline__ explicit GeneralRow(const LaunchParams<Real>& params)
      : params_(params),
        variant_(params.variants[blockIdx.y]),
        // A thread whose index is output_count or more has an empty row.
        column_count_(static_cast<int>(threadIdx.x) < params.output_count ? params.input_count : 0),
        row_(variant_.state + GeneralShape{params.output_count, params.input_count}.get_state_index(
                                  blockIdx.x, threadIdx.x, 0)) {}

  __device__ __forceinline__ void advance() {
    if (variant_.segment_count == 0) return;
    int exponent = variant_.exponents[blockIdx.x];
    RuleLearner learner = {
        {}, {variant_.mean_error[blockIdx.x], variant_.mean_error_residuals[blockIdx.x]}};
    const StepParams<Real>* step_params = variant_.step_params;
    for (int index = 0; index < variant_.segment_count; ++index) {
      const Segment& segment = variant_.segments[index];
      learner.scale_factors =
          compute_scale_factors<false>(variant_.noise_params, segment, exponent);
      for (int step = 0; step < segment.step_count; step += kStepCount) {
        run_steps(learner, segment.first_step + step, segment.step_count - step,
                  step_params + step);
      }
      step_params += segment.step_count;

      Real norm[1] = {};
      const Real* const input_stddevs = variant_.noise_params.input_stddevs;
      for (int column = 0; column < column_count_; ++column) {
        const Real weighted =
            get_entry(column) * (input_stddevs == nullptr ? 1 : input_stddevs[column]);
        norm[0] = multiply_add(weighted, weighted, norm[0]);
      }
      __syncthreads();
      reduce_across_block(norm, 0);
      const auto [error, factor] =
          end_segment(segment.min_exponent, norm[0], exponent, learner.mean_error.value,
                      learner.mean_error.residual);
      if (threadIdx.x == 0) record_error(params_, variant_, segment, blockIdx.x, error);
      if (factor == 1) continue;
      for (int column = 0; column < column_count_; ++column) get_entry(column) *= factor;
    }
    if (threadIdx.x != 0) return;
    variant_.exponents[blockIdx.x] = exponent;
    variant_.mean_error[blockIdx.x] = learner.mean_error.value;
    variant_.mean_error_residuals[blockIdx.x] = learner.mean_error.residual;
  }

 private:
  __device__ __forceinline__ Real& get_entry(int column) const {
    return row_[std::int64_t{column} * params_.output_count];
  }
  static __device__ __forceinline__ Real* get_overlaps() { return gpu::get_shared_memory<Real>(); }
  static __device__ __forceinline__ StepValues* get_draws() {
    return reinterpret_cast<StepValues*>(get_overlaps() + kDrawsOffset);
  }

  // Consecutive sequence numbers use different scratch buffers, so each reduction needs only one
  // barrier.
  template <int kCount>
  static __device__ __forceinline__ void reduce_across_block(Real (&sums)[kCount],
                                                             int sequence_number) {
#pragma unroll
    for (Real& value : sums) value = gpu::warp_reduce_sum(value);
    gpu::threadblock_reduce_sum(
        sums, blockDim.x / gpu::kWarpSize,
        get_overlaps() + kStepCount * kStepCount + sequence_number % 2 * kScratchSize);
  }

  __device__ __forceinline__ void draw(StreamId stream_id, std::uint32_t first_step,
                                       int count) const {
    __syncthreads();
    const int item_count = ceil_div(count, kWordsPerBlock) * kStepCount;
    for (int item = threadIdx.x; item < item_count; item += blockDim.x) {
      const int t = item % kStepCount;
      const int block = item / kStepCount;
      auto normals = gpu::generate_normal_block<Real>(params_.get_stream(blockIdx.x, stream_id),
                                                      first_step + t, block, count);
      if (stream_id == StreamId::kInput)
        scale_by_stddev(normals, variant_.noise_params.input_stddevs, block);
#pragma unroll
      for (int k = 0; k < kWordsPerBlock; ++k) {
        get_draws()[kWordsPerBlock * block + k].values[t] = normals.values[k];
      }
    }
    __syncthreads();
  }

  // Computes the dot products x_s·x_t, with one warp per step t. Its lanes cover every step s, and
  // several columns at a time.
  __device__ __forceinline__ void compute_overlaps() const {
    const int lane = threadIdx.x % gpu::kWarpSize;
    for (int t = threadIdx.x / gpu::kWarpSize; t < kStepCount; t += blockDim.x / gpu::kWarpSize) {
      Real overlap = 0;
      for (int column = lane / kStepCount; column < params_.input_count;
           column += gpu::kWarpSize / kStepCount) {
        overlap = multiply_add(get_draws()[column].values[lane % kStepCount],
                               get_draws()[column].values[t], overlap);
      }
      overlap = gpu::warp_reduce_sum<kStepCount>(overlap);
      if (lane < kStepCount) get_overlaps()[t * kStepCount + lane] = overlap;
    }
    __syncthreads();
  }

  __device__ __forceinline__ StepValues draw_for_row(StreamId stream_id,
                                                     std::uint32_t first_step) const {
    draw(stream_id, first_step, params_.output_count);
    return column_count_ > 0 ? get_draws()[threadIdx.x] : StepValues{};
  }

  // Returns the signal of `step`, given this row's e and z. Consecutive steps alternate between the
  // scratch buffers.
  __device__ __forceinline__ Real compute_signal(RuleLearner& learner, std::uint32_t step,
                                                 const StepParams<Real>& step_params, Real e,
                                                 Real z) const {
    const NoiseParams<Real>& noise_params = variant_.noise_params;
    // The baseline noise does not fit in shared memory, so each thread generates its own.
    Real baseline = 0;
    if (Rule::kTakesBaselineNoise && noise_params.baseline_noise != 0 && column_count_ > 0) {
      baseline = generate_normal<Real>(
          params_.get_stream(blockIdx.x, StreamId::kBaselinePerturbation), step, threadIdx.x);
    }
    Real sums[RuleLearner::kSums] = {};
    learner.accumulate_sums(noise_params, e, z, baseline, sums);
    // Skip the block reduction if neither the rule nor the schedule uses a sum.
    if (Rule::kSums > 0 || noise_params.feedback.weight != 0) reduce_across_block(sums, step % 2);
    const Real reward =
        noise_params.has_reward_noise
            ? generate_normal<Real>(params_.get_stream(blockIdx.x, StreamId::kRewardNoise), step, 0)
            : 0;
    return learner.compute_signal(noise_params, step_params, sums, reward);
  }

  __device__ __forceinline__ void run_steps(RuleLearner& learner, std::uint32_t first_step,
                                            int step_count,
                                            const StepParams<Real>* step_params) const {
    StepValues noise = {};
    if (variant_.noise_params.has_teacher_noise) {
      noise = draw_for_row(StreamId::kTeacherNoise, first_step);
#pragma unroll
      for (int t = 0; t < kStepCount; ++t)
        noise.values[t] *= t < step_count ? -learner.get_teacher_noise_scale(step_params[t]) : 0;
    }
    StepValues z = {};
    if constexpr (Rule::kPerturbs == Perturbs::kOutputs) {
      z = draw_for_row(StreamId::kPerturbation, first_step);
    }
    draw(StreamId::kInput, first_step, params_.input_count);
    if constexpr (Rule::kPerturbs == Perturbs::kWeights) {
#pragma unroll 1
      for (int t = 0; t < kStepCount && t < step_count; ++t) {
        perturb_weights(learner, first_step + t, t, step_params[t], noise.values[0]);
        // Shift the array, because dynamic indexing would spill it to local memory.
#pragma unroll
        for (int s = 1; s < kStepCount; ++s) noise.values[s - 1] = noise.values[s];
      }
    } else {
      run_step_block(learner, first_step, step_count, step_params, noise.values, z);
    }
  }

  __device__ __forceinline__ void perturb_weights(RuleLearner& learner, std::uint32_t step, int t,
                                                  const StepParams<Real>& step_params,
                                                  Real e) const {
    // Calls body(column, entry of D, entry of Z). Generating Z hides the latency of the loads.
    const auto for_each_column = [&](const auto& body) {
#pragma unroll 1
      for (int first = 0; first < column_count_; first += kWordsPerBlock) {
        Real d[kWordsPerBlock];
#pragma unroll
        for (int k = 0; k < kWordsPerBlock; ++k)
          d[k] = first + k < column_count_ ? get_entry(first + k) : 0;
        const auto z = generate_weight_normals<Real>(
            params_, params_.get_stream(blockIdx.x, StreamId::kWeightPerturbation), step,
            threadIdx.x, first / kWordsPerBlock);
#pragma unroll
        for (int k = 0; k < kWordsPerBlock; ++k) {
          if (first + k < column_count_) body(first + k, d[k], z.values[k]);
        }
      }
    };
    Real perturbation = 0;
    for_each_column([&](int column, Real d, Real z) {
      e = multiply_add(d, get_draws()[column].values[t], e);
      perturbation = multiply_add(z, get_draws()[column].values[t], perturbation);
    });
    const Real step_signal = compute_signal(learner, step, step_params, e, perturbation);
    for_each_column([&](int column, Real d, Real z) {
      get_entry(column) = d + Rule::change(step_signal, e, z);
    });
  }

  // On entry, `u` holds the teacher noise term of e_t. It is overwritten with e_t, and then with
  // u_t.
  __device__ __forceinline__ void run_step_block(RuleLearner& learner, std::uint32_t first_step,
                                                 int step_count,
                                                 const StepParams<Real>* step_params,
                                                 Real (&u)[kStepCount], const StepValues& z) const {
    compute_overlaps();
    for_each_entry([&](int /*column*/, Real d, const StepValues& x) {
#pragma unroll
      for (int t = 0; t < kStepCount; ++t) u[t] = multiply_add(d, x.values[t], u[t]);
    });
#pragma unroll
    for (int t = 0; t < kStepCount; ++t) {
      if (t >= step_count) {
        u[t] = 0;
        continue;
      }
#pragma unroll
      for (int s = 0; s < t; ++s)
        u[t] = multiply_add(get_overlaps()[t * kStepCount + s], u[s], u[t]);
      u[t] =
          Rule::change(compute_signal(learner, first_step + t, step_params[t], u[t], z.values[t]),
                       u[t], z.values[t]);
    }
    for_each_entry([&](int column, Real d, const StepValues& x) {
#pragma unroll
      for (int t = 0; t < kStepCount; ++t) d = multiply_add(u[t], x.values[t], d);
      get_entry(column) = d;
    });
  }

  // Keeps several loads in flight, which the compiler cannot do across the stores of an update.
  template <class Body>
  __device__ __forceinline__ void for_each_entry(const Body& body) const {
    constexpr int kLoadsInFlight = 32 / sizeof(Real);
    int column = 0;
#pragma unroll 1
    for (; column + kLoadsInFlight <= column_count_; column += kLoadsInFlight) {
      Real d[kLoadsInFlight];
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) d[k] = get_entry(column + k);
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k)
        body(column + k, d[k], StepValues(get_draws()[column + k]));
    }
#pragma unroll 1
    for (; column < column_count_; ++column)
      body(column, get_entry(column), StepValues(get_draws()[column]));
  }

  const LaunchParams<Real>& params_;
  const VariantParams<Real>& variant_;
  int column_count_;
  Real* row_;
};

template <class Rule, class Real>
__global__ void __launch_bounds__(kMaxDimension)
    advance_general(const __grid_constant__ LaunchParams<Real> params) {
  GeneralRow<Rule, Real>(params).advance();
}

}  // namespace learnsim::linear
