// The CPU kernel for large matrices. It runs one trial at a time, vectorized over the entries of D.
// D is the weight error: the student's weights minus the teacher's.
// kernels/linear/rule.h defines the other symbols: the input x, the output error e and the
// perturbation z.
#if defined(LEARNSIM_LINEAR_CPU_SINGLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_LINEAR_CPU_SINGLE_INL_H
#undef LEARNSIM_LINEAR_CPU_SINGLE_INL_H
#else
#define LEARNSIM_LINEAR_CPU_SINGLE_INL_H
#endif

#include <algorithm>
#include <type_traits>

#include "kernels/linear/cpu/draws-inl.h"
#include "kernels/linear/cpu/panels-inl.h"
#include "kernels/linear/cpu/rows-inl.h"
#include "kernels/linear/learner.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

template <class Rule, class Real>
class SingleTrialKernel {
 public:
  static constexpr bool kPerturbsWeights = Rule::kPerturbs == linear::Perturbs::kWeights;
  using Matrix = std::conditional_t<kPerturbsWeights, RowMajorMatrix<Real>, PanelMatrix<Real>>;

  SingleTrialKernel(const linear::LaunchParams<Real>& params,
                    const linear::VariantParams<Real>& variant)
      : params_(params),
        variant_(variant),
        block_length_(Matrix::get_block_length(params)),
        weight_error_(params),
        draws_(params, variant.noise_params, block_length_),
        z_(params.output_count, block_length_) {}

  void advance() {
    for (int trial = 0; trial < params_.trial_count; ++trial) {
      weight_error_.select_trial(variant_.state + trial * Matrix::get_state_size(params_));
      if (params_.is_first_window) initialize_state(trial);
      const linear::StepParams<Real>* step_params = variant_.step_params;
      for (int index = 0; index < variant_.segment_count; ++index) {
        advance_segment(trial, variant_.segments[index], step_params);
        step_params += variant_.segments[index].step_count;
      }
    }
  }

 private:
  using V = Native<Real>;
  using Learner = linear::Learner<Rule, Real, false>;
  static constexpr int kLaneCount = kLanes<Real>;

  void initialize_state(int trial) {
    for (int column = 0; column < params_.input_count; ++column) {
      if (column % block_length_ == 0)
        z_.draw(params_.get_stream(trial, StreamId::kInitialState), column, block_length_);
      weight_error_.set_column(column, z_.get_normals(column % block_length_),
                               variant_.initial_stddev);
    }
    variant_.exponents[trial] = variant_.initial_exponent;
    variant_.mean_error[trial] = variant_.initial_error;
    variant_.mean_error_residuals[trial] = 0;
  }

  void advance_segment(int trial, const linear::Segment& segment,
                       const linear::StepParams<Real>* step_params) {
    int& exponent = variant_.exponents[trial];
    Learner learner = {
        linear::compute_scale_factors<false>(variant_.noise_params, segment, exponent),
        {variant_.mean_error[trial], variant_.mean_error_residuals[trial]}};
    for (int step = 0, block_count = ceil_div(segment.step_count, block_length_); block_count > 0;
         --block_count) {
      const int step_count = ceil_div(segment.step_count - step, block_count);
      run_steps(learner, trial, segment.first_step + step, step_count, step_params + step);
      step += step_count;
    }
    const auto [error, factor] =
        linear::end_segment(segment.min_exponent,
                            weight_error_.compute_squared_norm(variant_.noise_params.input_stddevs),
                            exponent, learner.mean_error.value, learner.mean_error.residual);
    linear::record_error(params_, variant_, segment, trial, error);
    variant_.mean_error[trial] = learner.mean_error.value;
    variant_.mean_error_residuals[trial] = learner.mean_error.residual;
    if (factor != 1) weight_error_.rescale(factor);
  }

  HWY_NOINLINE void run_steps(Learner& learner, int trial, std::uint32_t first_step, int step_count,
                              const linear::StepParams<Real>* step_params) {
    draws_.draw(params_, trial, first_step, step_count);
    if constexpr (kPerturbsWeights) {
      for (int t = 0; t < step_count; ++t) {
        weight_error_.compute_products(params_.get_stream(trial, StreamId::kWeightPerturbation),
                                       first_step + t, draws_.x.get_normals(t));
        const V signal = compute_signal(learner, t, step_params[t], weight_error_.get_errors(),
                                        weight_error_.get_perturbations());
        weight_error_.update(
            [&](V e, V z) HWY_ATTR LEARNSIM_INLINE_LAMBDA { return Rule::change(signal, e, z); });
      }
    } else {
      if constexpr (Rule::kPerturbs == linear::Perturbs::kOutputs) {
        z_.draw(params_.get_stream(trial, StreamId::kPerturbation), first_step, step_count);
      }
      weight_error_.compute_products(draws_.x, step_count);
      for (int t = 0; t < step_count; ++t) {
        Real* const e = weight_error_.compute_step_product(draws_.x, t);
        const V signal = compute_signal(learner, t, step_params[t], e, z_.get_normals(t));
        for (int row = 0; row < params_.output_count; row += kLaneCount) {
          store(Vec<Real>{Rule::change(signal, load(e + row).raw,
                                       load_perturbation(z_.get_normals(t) + row))},
                e + row);
        }
      }
      weight_error_.apply_updates(draws_.x, step_count);
    }
  }

  static HWY_INLINE V load_perturbation(const Real* z) {
    return Rule::kPerturbs == linear::Perturbs::kNothing ? V{} : load(z).raw;
  }

  // Converts Dx to e in place, and returns the signal of step t of the block, broadcast to all
  // lanes.
  HWY_INLINE V compute_signal(Learner& learner, int t, const linear::StepParams<Real>& step_params,
                              Real* e, const Real* z) const {
    const linear::NoiseParams<Real> noise_params = variant_.noise_params;
    if (noise_params.has_teacher_noise) {
      const auto teacher = splat(learner.get_teacher_noise_scale(step_params));
      for (int row = 0; row < params_.output_count; row += kLaneCount) {
        store(hn::NegMulAdd(teacher, load(draws_.teacher.get_normals(t) + row), load(e + row)),
              e + row);
      }
    }
    V lane_sums[Learner::kSums] = {};
    for (int row = 0; row < params_.output_count; row += kLaneCount) {
      const V baseline =
          noise_params.baseline_noise != 0 ? load(draws_.baseline.get_normals(t) + row).raw : V{};
      Learner::accumulate_sums(noise_params, load(e + row).raw, load_perturbation(z + row),
                               baseline, lane_sums);
    }
    Real sums[Learner::kSums];
    for (int k = 0; k < Learner::kSums; ++k) sums[k] = sum_lanes(Vec<Real>{lane_sums[k]});
    return splat(learner.compute_signal(noise_params, step_params, sums,
                                        *draws_.reward.get_normals(t)))
        .raw;
  }

  linear::LaunchParams<Real> params_;
  linear::VariantParams<Real> variant_;
  int block_length_;
  Matrix weight_error_;
  RandomDraws<NormalsWithinTrial<Real>, Real> draws_;
  NormalsWithinTrial<Real> z_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
