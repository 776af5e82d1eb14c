// The CPU kernel for small or narrow matrices, with one trial per SIMD lane.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the output error e, the
// perturbation z and the per-output update u. The subscript t is a step within a block of steps.
#if defined(LEARNSIM_LINEAR_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_LINEAR_CPU_LANES_INL_H
#undef LEARNSIM_LINEAR_CPU_LANES_INL_H
#else
#define LEARNSIM_LINEAR_CPU_LANES_INL_H
#endif

#include <algorithm>
#include <utility>

#include "kernels/linear/cpu/draws-inl.h"
#include "kernels/linear/cpu/tiles-inl.h"
#include "kernels/linear/learner.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// Processes one group of trials at a time, with one trial per 32-bit lane. In double precision a
// group spans two vectors, which `lane_offset` selects.
template <class Rule, class Real>
class LanesKernel {
 public:
  LanesKernel(const linear::LaunchParams<Real>& params, const linear::VariantParams<Real>& variant)
      : params_(params),
        variant_(variant),
        steps_per_draw_(compute_steps_per_draw()),
        draws_(params, variant.noise_params, steps_per_draw_),
        z_(kPerturbsWeights ? params.input_count : (kDrawsZ ? params.output_count : 0),
           steps_per_draw_, kPerturbsWeights ? params.output_count : 1),
        u_(static_cast<std::size_t>(params.output_count) * kBlockLength * kLaneCount) {}

  void advance() {
    for (first_trial_ = 0; first_trial_ < params_.trial_count; first_trial_ += kGroupSize) {
      if (params_.is_first_window) initialize_state();
      advance_group();
    }
  }

 private:
  using V = Native<Real>;
  template <bool kNoiseFree>
  using Learner = linear::Learner<Rule, Real, kNoiseFree, V>;

  static constexpr bool kPerturbsWeights = Rule::kPerturbs == linear::Perturbs::kWeights;
  static constexpr bool kDrawsZ = Rule::kPerturbs != linear::Perturbs::kNothing;
  static constexpr int kLaneCount = TiledMatrix<Real>::kLaneCount;
  static constexpr int kGroupSize = TiledMatrix<Real>::kGroupSize;
  static constexpr int kBlockLength = 4;  // steps

  // Returns the number of steps whose random numbers fit in the L1 cache together with D.
  int compute_steps_per_draw() const {
    constexpr int kCachedNormals = 20480 / (kGroupSize * sizeof(Real));
    const linear::NoiseParams<Real>& noise_params = variant_.noise_params;
    const int normals_per_output = (kPerturbsWeights ? params_.input_count : 1) +
                                   (noise_params.has_teacher_noise ? 1 : 0) +
                                   (noise_params.baseline_noise != 0 ? 1 : 0);
    const int step_count =
        kCachedNormals / (params_.output_count * normals_per_output + params_.input_count);
    return std::clamp(step_count / kNormalUnroll * kNormalUnroll,
                      (kPerturbsWeights ? 1 : 2) * kNormalUnroll, 64);
  }

  TiledMatrix<Real> get_matrix(int lane_offset) const {
    return {params_, variant_.state, first_trial_ + lane_offset};
  }

  void initialize_state() {
    NormalsAcrossTrials<Real> normals(params_.output_count, kNormalUnroll);
    for (int column = 0; column < params_.input_count; ++column) {
      const int draw_index = column % kNormalUnroll;
      if (draw_index == 0)
        normals.draw(params_.get_stream(first_trial_, StreamId::kInitialState), column, 1);
      for (int lane_offset = 0; lane_offset < kGroupSize; lane_offset += kLaneCount) {
        get_matrix(lane_offset)
            .set_column(column, normals.get_normals(draw_index) + lane_offset, normals.get_stride(),
                        variant_.initial_stddev);
      }
    }
    std::fill_n(variant_.exponents + first_trial_, kGroupSize, variant_.initial_exponent);
    std::fill_n(variant_.mean_error + first_trial_, kGroupSize, variant_.initial_error);
    std::fill_n(variant_.mean_error_residuals + first_trial_, kGroupSize, 0);
  }

  void advance_group() {
    const linear::Segment& last = variant_.segments[variant_.segment_count - 1];
    const std::uint32_t window_first_step = variant_.segments[0].first_step;
    const int total_step_count = last.first_step + last.step_count - window_first_step;
    int step = 0;
    for (const linear::Segment* segment = variant_.segments; segment <= &last; ++segment) {
      begin_segment(*segment);
      for (const int end = step + segment->step_count; step < end;) {
        const int draw_index = step % steps_per_draw_;
        if (draw_index == 0)
          draw(window_first_step + step, std::min(steps_per_draw_, total_step_count - step));
        const int step_count = std::min(steps_per_draw_ - draw_index, end - step);
        run_group_steps(draw_index, step_count, variant_.step_params + step);
        step += step_count;
      }
      end_segment(*segment);
    }
  }

  void draw(std::uint32_t first_step, int step_count) {
    draws_.draw(params_, first_trial_, first_step, step_count);
    if constexpr (kDrawsZ) {
      z_.draw(params_.get_stream(first_trial_, kPerturbsWeights ? StreamId::kWeightPerturbation
                                                                : StreamId::kPerturbation),
              first_step, step_count);
    }
  }

  // `draw_index` is the index of the first step within the buffered random numbers.
  HWY_INLINE void run_group_steps(int draw_index, int step_count,
                                  const linear::StepParams<Real>* step_params) {
    const bool is_noise_free = params_.noise_features == 0;
    if (is_noise_free && params_.output_count * params_.input_count == 1)
      return run_single_weight_steps(draw_index, step_count, step_params);
    for (int lane_offset = 0; lane_offset < kGroupSize; lane_offset += kLaneCount) {
      if (!kPerturbsWeights && is_noise_free) {
        run_steps<!kPerturbsWeights>(lane_offset, draw_index, step_count, step_params);
      } else {
        run_steps<false>(lane_offset, draw_index, step_count, step_params);
      }
    }
  }

  // At shape 1 × 1, the loops of a block of steps would take longer than its arithmetic. D stays in
  // registers instead, and the group's vectors are interleaved, since a step is bound by latency.
  HWY_NOINLINE void run_single_weight_steps(int draw_index, int step_count,
                                            const linear::StepParams<Real>* step_params) {
    constexpr int kVectorCount = kGroupSize / kLaneCount;
    Real* const state = variant_.state + first_trial_;
    V d[kVectorCount];
    for (int k = 0; k < kVectorCount; ++k) d[k] = load(state + k * kLaneCount).raw;
    for (int t = 0; t < step_count; ++t) {
      for (int k = 0; k < kVectorCount; ++k) {
        Learner<true> learner = {{load(scale_factors_.noise + k * kLaneCount).raw, {}, {}}, {}};
        const V x = load(draws_.x.get_normals(draw_index + t) + k * kLaneCount).raw;
        const V normal = kDrawsZ ? load(z_.get_normals(draw_index + t) + k * kLaneCount).raw : V{};
        const V e = d[k] * x;
        V sums[learner.kSumCapacity] = {};
        learner.accumulate_sums(variant_.noise_params, e, kPerturbsWeights ? normal * x : normal,
                                V{}, sums);
        const V signal = compute_signal(learner, step_params[t], sums, 0, 0);
        const V change = Rule::change(signal, e, normal);
        d[k] += kPerturbsWeights ? change : change * x;
      }
    }
    for (int k = 0; k < kVectorCount; ++k) store(Vec<Real>{d[k]}, state + k * kLaneCount);
  }

  template <bool kNoiseFree>
  HWY_NOINLINE void run_steps(int lane_offset, int draw_index, int step_count,
                              const linear::StepParams<Real>* step_params) {
    Real* const mean_error = variant_.mean_error + first_trial_ + lane_offset;
    Real* const residuals = variant_.mean_error_residuals + first_trial_ + lane_offset;
    Learner<kNoiseFree> learner = {{load(scale_factors_.noise + lane_offset).raw,
                                    load(scale_factors_.reward + lane_offset).raw,
                                    load(scale_factors_.gain + lane_offset).raw},
                                   {load(mean_error).raw, load(residuals).raw}};
    if constexpr (kPerturbsWeights) {
      for (int t = 0; t < step_count; ++t)
        perturb_weights(learner, lane_offset, draw_index + t, step_params[t]);
    } else {
      for_each_tile<kBlockLength>(
          step_count, [&](int t, auto count) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
            run_step_block<count>(learner, lane_offset, draw_index + t, step_params + t);
          });
    }
    if constexpr (!kNoiseFree) {
      store(Vec<Real>{learner.mean_error.value}, mean_error);
      store(Vec<Real>{learner.mean_error.residual}, residuals);
    }
  }

  template <bool kNoiseFree>
  HWY_INLINE V compute_signal(Learner<kNoiseFree>& learner,
                              const linear::StepParams<Real>& step_params, const V* sums,
                              int lane_offset, int draw_index) const {
    return learner.compute_signal(variant_.noise_params, step_params, sums,
                                  load(draws_.reward.get_normals(draw_index) + lane_offset).raw,
                                  [](V value) HWY_ATTR { return hn::Sqrt(Vec<Real>{value}).raw; });
  }

  // Subtracts the teacher noise from each output's Dx. The outputs in `e` are `row_stride` elements
  // apart.
  void add_teacher_noise(Real* e, std::ptrdiff_t row_stride, V stddev, int lane_offset,
                         int draw_index) const {
    const Real* noise = draws_.teacher.get_normals(draw_index) + lane_offset;
    for (int row = 0; row < params_.output_count;
         ++row, e += row_stride, noise += draws_.teacher.get_stride()) {
      store(hn::NegMulAdd(Vec<Real>{stddev}, load(noise), load(e)), e);
    }
  }

  template <int kStepCount, bool kNoiseFree>
  HWY_INLINE void run_step_block(Learner<kNoiseFree>& learner, int lane_offset, int draw_index,
                                 const linear::StepParams<Real>* step_params) {
    const Real* const x = draws_.x.get_normals(draw_index) + lane_offset;
    const std::ptrdiff_t stride = draws_.x.get_stride();
    const linear::NoiseParams<Real> noise_params = variant_.noise_params;
    const TiledMatrix<Real> d = get_matrix(lane_offset);
    Vec<Real> overlaps[kStepCount][kStepCount];
    d.compute_products(x, stride, u_.data(), overlaps);
    for (int t = 0; !kNoiseFree && noise_params.has_teacher_noise && t < kStepCount; ++t) {
      add_teacher_noise(&u_[t * kLaneCount], kStepCount * kLaneCount,
                        learner.get_teacher_noise_scale(step_params[t]), lane_offset,
                        draw_index + t);
    }

    // One pass over the outputs computes the update of step t − 1 and the sums of step t.
    Real* const end = u_.data() + std::ptrdiff_t{params_.output_count} * kStepCount * kLaneCount;
    const std::ptrdiff_t baseline_stride = draws_.baseline.get_stride();
    V last_signal = {};
    for_each_unrolled<kStepCount + 1>([&](auto t) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      // Consecutive outputs alternate between two sets of sums, to shorten the dependency chain.
      V sums[Learner<kNoiseFree>::kSumCapacity] = {};
      V other_sums[Learner<kNoiseFree>::kSumCapacity] = {};
      const Real* noise = z_.get_normals(draw_index) + lane_offset;
      const Real* baseline = draws_.baseline.get_normals(draw_index) + lane_offset;
      const auto z = [&](int step) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        return kDrawsZ ? load(noise + step * kGroupSize).raw : V{};
      };
      for (Real* u = u_.data(); u != end; u += kStepCount * kLaneCount) {
        Vec<Real> last = {};
        if constexpr (t > 0) {
          last.raw = Rule::change(last_signal, load(u + (t - 1) * kLaneCount).raw, z(t - 1));
          store(last, u + (t - 1) * kLaneCount);
        }
        if constexpr (t < kStepCount) {
          auto e = load(u + t * kLaneCount);
          for (int s = 0; s < t; ++s) {
            e = hn::MulAdd(overlaps[t][s], s == t - 1 ? last : load(u + s * kLaneCount), e);
          }
          if (Rule::kChangeReadsError && t > 0) store(e, u + t * kLaneCount);
          learner.accumulate_sums(noise_params, e.raw, z(t), load(baseline + t * kGroupSize).raw,
                                  sums);
          for (int k = 0; k < learner.kSums; ++k) std::swap(sums[k], other_sums[k]);
        }
        noise += kDrawsZ ? stride : 0;
        baseline += baseline_stride;
      }
      if constexpr (t < kStepCount) {
        for (int k = 0; k < learner.kSums; ++k) sums[k] += other_sums[k];
        last_signal = compute_signal(learner, step_params[t], sums, lane_offset, draw_index + t);
      }
    });
    d.template apply_updates<kStepCount>(x, stride, u_.data());
  }

  HWY_INLINE void perturb_weights(Learner<false>& learner, int lane_offset, int draw_index,
                                  const linear::StepParams<Real>& step_params) {
    const Real* const z = z_.get_normals(draw_index) + lane_offset;
    const std::ptrdiff_t stride = z_.get_stride();
    const TiledMatrix<Real> d = get_matrix(lane_offset);
    Real* const products = u_.data();
    d.compute_perturbed_products(draws_.x.get_normals(draw_index) + lane_offset, z, stride,
                                 products);
    if (variant_.noise_params.has_teacher_noise) {
      add_teacher_noise(products, 2 * kLaneCount, learner.get_teacher_noise_scale(step_params),
                        lane_offset, draw_index);
    }
    V sums[learner.kSumCapacity] = {};
    for (std::ptrdiff_t row = 0; row < params_.output_count; ++row) {
      const Real* const pair = products + row * 2 * kLaneCount;
      const Real* const baseline =
          draws_.baseline.get_normals(draw_index) + row * draws_.baseline.get_stride();
      learner.accumulate_sums(variant_.noise_params, load(pair).raw, load(pair + kLaneCount).raw,
                              load(baseline + lane_offset).raw, sums);
    }
    const V step_signal = compute_signal(learner, step_params, sums, lane_offset, draw_index);
    const std::ptrdiff_t z_row_stride = params_.input_count * stride;
    d.for_each_row_tile(stride, [&](auto first_row, auto row_count,
                                    auto for_each_column) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
      for_each_column([&](Real* column, std::ptrdiff_t offset) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        for (int row = 0; row < row_count; ++row) {
          const V change =
              Rule::change(step_signal, load(products + (first_row + row) * 2 * kLaneCount).raw,
                           load(z + (first_row + row) * z_row_stride + offset).raw);
          store(Vec<Real>{load(column + row * kLaneCount).raw + change}, column + row * kLaneCount);
        }
      });
    });
  }

  void begin_segment(const linear::Segment segment) {
    const linear::NoiseParams<Real> noise_params = variant_.noise_params;
    const int* const exponents = variant_.exponents + first_trial_;
    for (int lane = 0; lane < kGroupSize; ++lane) {
      scale_factors_.noise[lane] =
          linear::compute_scale_factors<true>(noise_params, segment, exponents[lane]).noise;
    }
    for (int lane = 0; noise_params.feedback.weight != 0 && lane < kGroupSize; ++lane) {
      const linear::ScaleFactors<Real> scale_factors =
          linear::compute_scale_factors<false>(noise_params, segment, exponents[lane]);
      scale_factors_.reward[lane] = scale_factors.reward;
      scale_factors_.gain[lane] = scale_factors.gain;
    }
  }

  void end_segment(const linear::Segment segment) {
    HWY_ALIGN Real factors[kGroupSize];
    for (int lane_offset = 0; lane_offset < kGroupSize; lane_offset += kLaneCount) {
      store(get_matrix(lane_offset).compute_squared_norm(variant_.noise_params.input_stddevs),
            factors + lane_offset);
    }
    double errors[kGroupSize];
    int* const exponents = variant_.exponents + first_trial_;
    Real* const mean_error = variant_.mean_error + first_trial_;
    Real* const residuals = variant_.mean_error_residuals + first_trial_;
#pragma GCC ivdep
#pragma GCC unroll 1  // otherwise GCC unrolls the loop before it can vectorize it
    for (int lane = 0; lane < kGroupSize; ++lane) {
      const linear::RescaleResult<Real> rescale_result = linear::end_segment(
          segment.min_exponent, factors[lane], exponents[lane], mean_error[lane], residuals[lane]);
      errors[lane] = rescale_result.error;
      factors[lane] = rescale_result.factor;
    }
    for (int lane = 0; lane < kGroupSize; ++lane) {
      linear::record_error(params_, variant_, segment, first_trial_ + lane, errors[lane]);
    }
    for (int lane_offset = 0; lane_offset < kGroupSize; lane_offset += kLaneCount) {
      const auto lane_factors = load(factors + lane_offset);
      if (!hn::AllTrue(Tag<Real>(), lane_factors == splat<Real>(1)))
        get_matrix(lane_offset).rescale(lane_factors);
    }
  }

  HWY_ALIGN linear::ScaleFactors<Real[kGroupSize]> scale_factors_ = {};
  linear::LaunchParams<Real> params_;
  linear::VariantParams<Real> variant_;
  int steps_per_draw_;
  int first_trial_ = 0;  // the first trial of the current group
  RandomDraws<NormalsAcrossTrials<Real>, Real> draws_;
  NormalsAcrossTrials<Real> z_;
  AlignedVector<Real> u_;  // [output][step of the block]: holds D x_t, and is overwritten with u_t
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
