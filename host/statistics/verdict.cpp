#include "host/statistics/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "host/statistics/skew_estimator.h"
#include "host/statistics/verdict_parts.h"

namespace learnsim {
namespace {

// The mean of a skewed quantity is approximately normal only once its relative standard error is
// below this.
constexpr double kMaxRelativeError = 0.05;
// Below this, the trials that dominate the mean may underflow a double.
constexpr double kMinTheoryValue = 1e-290;

bool has_theory(const CurvePoint& point) { return !std::isnan(point.theory); }

bool is_theory_in_range(const CurvePoint& point) {
  return point.theory >= kMinTheoryValue && point.theory <= kMaxTheoryValue;
}

// The trial count above which the point is judged, that is, its mean gets a z-test.
double compute_min_trial_count(const CurvePoint& point) {
  const double relative_stddev =
      std::fmax(point.theory_sd / point.theory, compute_relative_stddev(point.summary));
  const double trial_count = std::pow(relative_stddev / kMaxRelativeError, 2);
  return std::fmax(trial_count, std::isnan(point.theory_sd) ? kMinTrialsWithoutExactSd - 1 : 0);
}

double compute_z_score(const CurvePoint& point) {
  const Summary& sample = point.summary;
  // A sample that misses the rare large trials underestimates both the mean and the stddev. The
  // exact stddev guards against that; without it, the sample stddev is rescaled to the theoretical
  // mean.
  const double expected_sd = std::isnan(point.theory_sd)
                                 ? compute_relative_stddev(sample) * point.theory
                                 : point.theory_sd;
  const double sd = std::fmax(expected_sd, sample.sd);
  if (!std::isfinite(sd) || !std::isfinite(sample.mean) || sample.trial_count == 0) return kNoValue;
  const double error = sd / std::sqrt(static_cast<double>(sample.trial_count));
  return (sample.mean - point.theory) / std::max(error, kMinRelativeError * point.theory);
}

// Markov's inequality needs no variance: the probability that a non-negative sample mean exceeds
// its expectation / `probability` is at most `probability`.
bool violates_markov_bound(const CurvePoint& point, double probability) {
  return point.theory <= kMaxTheoryValue &&
         point.summary.mean > std::max(point.theory, kMinTheoryValue) / probability;
}

// The skewness of the error at `point`, or infinity if the ensemble cannot bound it.
double estimate_error_skew(const CurvePoint& point, const SkewEstimator& skew_estimator,
                           bool has_initial_record) {
  if (point.theory_sd == 0) return 0;
  if (!std::isnan(point.theory_sd)) return compute_log_normal_skew(point.theory_sd / point.theory);
  if (point.summary.trial_count < kMinTrialsForSampleSkew) return HUGE_VAL;
  if (has_initial_record) return skew_estimator.get_skew();
  const bool is_precise = has_theory(point) ? point.is_judged
                                            : static_cast<double>(point.summary.trial_count) >
                                                  compute_min_trial_count(point);
  return is_precise ? compute_log_normal_skew(compute_relative_stddev(point.summary)) : HUGE_VAL;
}

// A paired difference cancels the typical values of two errors and leaves their tails, so a
// difference is more skewed than either error, especially after only a few updates. The factors are
// fitted to the coverage of simulated differences, which tests/cli/test_false_alarms.py checks.
double estimate_difference_skew(double error_skew, std::int64_t step) {
  constexpr double kPairingFactor = 5;
  constexpr double kUpdateSkew = 12.5;
  return kPairingFactor * error_skew +
         (step == 0 ? 0 : kUpdateSkew / std::sqrt(static_cast<double>(step)));
}

// Formats `steps` as ranges that contain none of `other_steps`, such as "steps 0 to 150, 300 and
// 400 to 500".
std::string describe_steps(const std::vector<std::int64_t>& steps,
                           const std::vector<std::int64_t>& other_steps) {
  constexpr std::size_t kMaxListedRangeCount = 3;
  std::vector<std::string> ranges;
  auto first = steps.begin();
  while (first != steps.end() && ranges.size() < kMaxListedRangeCount) {
    const auto gap = std::ranges::upper_bound(other_steps, *first);
    const auto end = gap == other_steps.end() ? steps.end() : std::ranges::upper_bound(steps, *gap);
    ranges.push_back(end - first == 1 ? fmt::format("{}", *first)
                                      : fmt::format("{} to {}", *first, *(end - 1)));
    first = end;
  }
  if (first != steps.end()) ranges.push_back(fmt::format("{} more", steps.end() - first));
  std::string text = steps.size() == 1 ? "step " : "steps ";
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    if (i > 0) text += i + 1 == ranges.size() ? " and " : ", ";
    text += ranges[i];
  }
  return text;
}

std::string describe_failure(const CurvePoint& point, double z_limit) {
  const double mean = point.summary.mean;
  if (std::isinf(mean)) {
    return fmt::format("trials have diverged at step {}, where the theory is {:.4g}", point.step,
                       point.theory);
  }
  const std::string explanation =
      point.is_judged ? fmt::format("z = {:.2f}, limit {:.2f}", point.z, z_limit)
                      : "further above it than even the heaviest tail could explain";
  return fmt::format("at step {} the mean is {:.5g} and the theory {:.5g} ({})", point.step, mean,
                     point.theory, explanation);
}

// Explains why steps were not judged, as clauses to append to a sentence.
std::string describe_unjudged_steps(const CurvePointList& points, double trials_needed) {
  std::string text;
  if (trials_needed > kMaxFeasibleTrialCount) {
    text += "; rare trials carry the mean, and no feasible ensemble would judge every step";
    if (std::isfinite(trials_needed)) text += fmt::format(" (about {:.2g} trials)", trials_needed);
  } else if (!std::isnan(trials_needed)) {
    text += fmt::format("; about {:.0f} trials would judge the rest", trials_needed);
  }
  const auto append_clause = [&](std::string_view condition, auto predicate) {
    const auto count = std::ranges::count_if(points, predicate, &CurvePoint::theory);
    if (count == 0) return;
    text += fmt::format("; {} {} set aside, where the exact mean {}", count,
                        count == 1 ? "record is" : "records are", condition);
  };
  append_clause("is 0 or too small for a double",
                [](double theory) { return theory < kMinTheoryValue; });
  append_clause("leaves the range of a double",
                [](double theory) { return theory > kMaxTheoryValue; });
  return text;
}

}  // namespace

std::string_view to_text(VerdictOutcome outcome) {
  switch (outcome) {
    case VerdictOutcome::kAgrees:
      return "agrees";
    case VerdictOutcome::kDisagrees:
      return "disagrees";
    case VerdictOutcome::kInconclusive:
      return "inconclusive";
    case VerdictOutcome::kNoTheory:
      break;
  }
  return "no theory";
}

std::vector<bool> find_reliable_intervals(std::span<const CurvePoint> curve) {
  std::vector<bool> reliable;
  reliable.reserve(curve.size());
  SkewEstimator skew_estimator;
  for (const CurvePoint& point : curve) {
    if (point.metric == "error") {
      skew_estimator.add_point(point);
      const double skew = estimate_error_skew(point, skew_estimator, curve.front().step == 0);
      reliable.push_back(
          has_trials_for_skew(point.summary, estimate_difference_skew(skew, point.step)));
    } else {
      const double skew = compute_log_normal_skew(compute_relative_stddev(point.summary));
      reliable.push_back(point.metric != "loss" || has_trials_for_skew(point.summary, skew));
    }
  }
  return reliable;
}

Verdict compute_verdict(std::span<CurvePoint> curve) {
  Verdict verdict;
  const CurvePointList points = select_points_with_theory(curve);
  if (points.empty()) {
    verdict.reason = kNoTheoryReason;
    return verdict;
  }

  // The Bonferroni correction is valid for any correlation between the records.
  const double per_record_alpha = kFalsePositiveRate / static_cast<double>(points.size());
  verdict.z_limit = compute_two_sided_z_limit(per_record_alpha);
  CurvePointList failures;
  SkewEstimator skew_estimator;
  bool has_unconfirmed_shortfall = false;
  for (CurvePoint* point : points) {
    skew_estimator.add_point(*point);
    if (is_theory_in_range(*point)) point->z = compute_z_score(*point);
    const auto trial_count = static_cast<double>(point->summary.trial_count);
    double required_count = compute_min_trial_count(*point);
    // Without the exact variance, a mean below the theory may only lack the rare trials.
    const bool is_shortfall = std::isnan(point->theory_sd) && point->z < -verdict.z_limit;
    if (const double confirmation_count =
            is_shortfall ? compute_count_to_confirm_shortfall(*point, skew_estimator.get_skew(),
                                                              verdict.z_limit)
                         : 0;
        confirmation_count > 0) {
      has_unconfirmed_shortfall = has_unconfirmed_shortfall || trial_count > required_count;
      required_count = std::fmax(required_count, confirmation_count);
    }
    point->is_judged = !std::isnan(point->z) && trial_count > required_count;
    if (point->is_judged) {
      verdict.max_z = std::fmax(verdict.max_z, std::abs(point->z));
    } else if (is_theory_in_range(*point)) {
      verdict.trials_needed =
          std::fmax(verdict.trials_needed, recommend_trial_count(required_count));
    }
    if (point->is_judged ? std::abs(point->z) > verdict.z_limit
                         : violates_markov_bound(*point, per_record_alpha)) {
      failures.push_back(point);
    }
  }

  classify_steps(points, verdict);

  const std::string judged_text =
      verdict.judged_steps.empty() ? "no step"
                                   : describe_steps(verdict.judged_steps, verdict.unjudged_steps);
  if (!failures.empty()) {
    verdict.outcome = VerdictOutcome::kDisagrees;
    verdict.reason = fmt::format(
        "The ensemble departs from the theory at {} of {} records, with {} judged; first, {}.",
        failures.size(), points.size(), judged_text,
        describe_failure(*failures[0], verdict.z_limit));
    return verdict;
  }

  // Step 0 tests only the initialization.
  const bool has_judged_training_step =
      !verdict.judged_steps.empty() && verdict.judged_steps.back() > 0;
  const bool is_complete = std::isnan(verdict.trials_needed);
  verdict.outcome = has_judged_training_step && is_complete ? VerdictOutcome::kAgrees
                                                            : VerdictOutcome::kInconclusive;
  if (has_judged_training_step) {
    verdict.reason = fmt::format(
        "The mean agrees with the theory at {} (largest |z| {:.2f}, "
        "limit {:.2f})",
        judged_text, verdict.max_z, verdict.z_limit);
  } else if (verdict.judged_steps.empty()) {
    verdict.reason = "No step could be judged";
  } else {
    verdict.reason = "Only step 0 could be judged, which agrees but says nothing about learning";
  }
  if (has_unconfirmed_shortfall) {
    verdict.reason +=
        "; the mean falls below the theory where rare trials may have been missed, which records "
        "that start at step 0 and lie close together can help to rule out";
  }
  verdict.reason += describe_unjudged_steps(points, verdict.trials_needed) + ".";
  return verdict;
}

}  // namespace learnsim
