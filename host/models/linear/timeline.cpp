// theory/schedule.h defines the gain g, the perturbation size σ and the running mean error Ē. λ is
// the largest input variance, ρ is the reward noise, and ε is the machine epsilon of Real.
#include "host/models/linear/timeline.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/linear/rules.h"
#include "kernels/linear/scale.h"

namespace learnsim {
namespace {

constexpr double kLog2OfZero = -std::numeric_limits<double>::infinity();

double get_max_input_variance(const LinearProblem& problem) {
  return problem.spectrum.empty() ? 1 : std::ranges::max(problem.spectrum);
}

// A segment is limited to the length over which the mean error grows by at most 2¹⁴. By Markov's
// inequality, a float then overflows in fewer than one segment in 2⁹⁰.
std::int64_t compute_max_segment_length(const LinearProblem& problem) {
  const double gain = problem.schedule.find_max_gain();
  const double growth =
      2 * gain * get_max_input_variance(problem) + gain * gain * compute_growth_bound(problem);
  return static_cast<std::int64_t>(std::clamp(14 * std::log(2) / std::log1p(growth), 1.0, 256.0));
}

int to_exponent(double log2) {
  return static_cast<int>(std::clamp<double>(log2, linear::kMinExponent, -linear::kMinExponent));
}

}  // namespace

double compute_growth_bound(const LinearProblem& problem) {
  const double m = problem.output_count;
  const double n = problem.input_count;
  const double beta = problem.baseline_noise;
  const double lambda = get_max_input_variance(problem);
  // A rule without a recurrence is assumed to be as noisy as weight perturbation.
  const auto recurrence = linear::get_rule_traits(problem.rule).recurrence;
  const linear::Recurrence terms =
      recurrence != nullptr
          ? recurrence(m, beta)
          : linear::Recurrence{
                .own_w = 2, .all_w = m * (1 + beta * beta), .sigma_all_y = m * m * m};
  double bound = (terms.own_w + terms.all_w * n) * (n + 2);
  if (const Schedule& schedule = problem.schedule; schedule.follows_error) {
    const double y_terms = (terms.sigma_own_y + terms.sigma_all_y * n) * (n + 2) * lambda;
    bound += schedule.sigma * schedule.sigma / problem.initial_error * n *
             (terms.sigma_lambda + y_terms) / 2;
  }
  return bound * lambda * lambda;
}

template <class Real>
Timeline<Real>::Timeline(const LinearSetup& setup)
    : setup_(setup),
      perturbs_(linear::get_rule_traits(setup.problem.rule).perturbs != linear::Perturbs::kNothing),
      max_input_variance_(get_max_input_variance(setup.problem)),
      log2_teacher_noise_(std::log2(setup.problem.teacher_noise)),
      log2_reward_noise_(std::log2(setup.problem.reward_noise)),
      max_segment_length_(compute_max_segment_length(setup.problem)),
      magnitudes_(compute_magnitudes(0)) {}

template <class Real>
void Timeline<Real>::add_window(std::int64_t step_count, std::vector<linear::Segment>& segments,
                                std::vector<linear::StepParams<Real>>& step_params) {
  // The first segment has no steps: it sets the scale, and may record step 0.
  if (!started_) segments.push_back(make_next_segment(0, step_params));
  started_ = true;
  const std::vector<std::int64_t>& records = setup_.record_steps;
  for (const std::int64_t end = step_ + step_count;
       record_index_ < records.size() && step_ < end;) {
    segments.push_back(make_next_segment(
        std::min(step_ + max_segment_length_, records[record_index_]), step_params));
  }
}

// The other members are constant.
template <class Real>
void Timeline<Real>::transfer_state(StateArchive& archive) {
  auto& [setup, perturbs, max_input_variance, log2_teacher_noise, log2_reward_noise,
         max_segment_length, started, step, record_index, magnitudes] = *this;
  archive.transfer_in_range(step, 0, setup.record_steps.back());
  started = true;
  record_index = std::ranges::upper_bound(setup.record_steps, step) - setup.record_steps.begin();
  magnitudes = compute_magnitudes(step);
}

template <class Real>
auto Timeline<Real>::compute_magnitudes(std::int64_t step) const -> StepMagnitudes {
  const Schedule& schedule = setup_.problem.schedule;
  const double gain = schedule.compute_gain(step);
  if (gain == 0) return {0, kLog2OfZero, kLog2OfZero, kLog2OfZero, kLog2OfZero, kLog2OfZero};
  // A gain below ε²/λ causes no learning, but its product with a noise term can matter, because ρ/σ
  // grows without bound as g and σ decay. Such a gain is clamped to that minimum and the noise
  // terms are reduced by the same factor, which keeps both within range.
  constexpr double kEpsilon = std::numeric_limits<Real>::epsilon();
  const double clamped_gain = std::max(gain, kEpsilon * kEpsilon / max_input_variance_);
  // In the error schedule the kernel derives σ from Ē, so σ cannot be reduced here.
  const bool should_clamp = clamped_gain > gain && !schedule.follows_error;
  const double log2_noise_reduction = should_clamp ? std::log2(clamped_gain) - std::log2(gain) : 0;
  const double log2_sigma = schedule.compute_log2_sigma(step);
  StepMagnitudes magnitudes = {.gain = should_clamp ? clamped_gain : gain,
                               .sigma = perturbs_ && !schedule.follows_error
                                            ? log2_sigma - log2_noise_reduction
                                            : kLog2OfZero,
                               .teacher = log2_teacher_noise_ - log2_noise_reduction,
                               .reward = log2_reward_noise_ - log2_sigma - log2_noise_reduction,
                               .noise = 0,
                               .noise_update = 0};
  magnitudes.noise = std::max({magnitudes.sigma, magnitudes.teacher, magnitudes.reward});
  magnitudes.noise_update = magnitudes.noise + std::log2(clamped_gain * max_input_variance_);
  return magnitudes;
}

// The segment ends before step `end` if the noise grows too large for the scale of its first step.
template <class Real>
linear::Segment Timeline<Real>::make_next_segment(
    std::int64_t end, std::vector<linear::StepParams<Real>>& step_params) {
  constexpr double kMaxLog2Increase = 8;
  const std::int64_t start = step_;
  const StepMagnitudes first = magnitudes_;
  const int unit = to_exponent(first.noise);
  const auto to_segment_units = [&](double log2) {
    return log2 == kLog2OfZero ? 0 : static_cast<Real>(std::exp2(log2 - unit));
  };
  const bool is_constant = setup_.problem.schedule.is_constant();
  while (step_ < end && magnitudes_.noise <= first.noise + kMaxLog2Increase &&
         magnitudes_.noise_update <= first.noise_update + kMaxLog2Increase) {
    const std::int64_t repeat_count = is_constant ? end - step_ : 1;
    step_params.insert(
        step_params.end(), repeat_count,
        {static_cast<Real>(magnitudes_.gain), to_segment_units(magnitudes_.sigma),
         to_segment_units(magnitudes_.teacher), to_segment_units(magnitudes_.reward)});
    step_ += repeat_count;
    magnitudes_ = compute_magnitudes(step_);
  }
  return {.first_step = static_cast<std::uint32_t>(start),
          .step_count = static_cast<std::int32_t>(step_ - start),
          .record_index = step_ == setup_.record_steps[record_index_]
                              ? static_cast<std::int32_t>(record_index_++)
                              : -1,
          .noise_exponent = unit,
          .min_exponent = to_exponent(magnitudes_.noise_update)};
}

template class Timeline<float>;
template class Timeline<double>;

}  // namespace learnsim
