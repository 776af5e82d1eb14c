// Statistics for the verdict on whether a simulation agrees with its theory. A point is judged if
// it has enough trials for a reliable test.
#include "host/statistics/verdict_parts.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace learnsim {

CurvePointList select_points_with_theory(std::span<CurvePoint> curve) {
  CurvePointList points;
  for (CurvePoint& point : curve) {
    point.z = kNoValue;
    point.is_judged = false;
    if (!std::isnan(point.theory)) points.push_back(&point);
  }
  return points;
}

double compute_two_sided_z_limit(double probability) {
  double low = 0;
  double high = 40;
  while (high - low > 1e-12) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) > probability ? low : high) = middle;
  }
  return high;
}

double recommend_trial_count(double required_count) {
  constexpr double kRecommendationMargin = 1.5;
  const double count = kRecommendationMargin * required_count;
  if (std::isinf(count)) return count;
  // Rounds up to two significant digits.
  const double unit = std::pow(10, std::max(0.0, std::floor(std::log10(count)) - 1));
  return std::max(1.0, std::ceil(count / unit) * unit);
}

double compute_rounding_error(const CurvePoint& point, double scale, bool is_single_precision) {
  const double unit_roundoff = is_single_precision ? 0x1p-24 : 0x1p-53;
  return std::max(
      kMinRelativeError * std::abs(point.theory),
      unit_roundoff * (16 + static_cast<double>(point.step) / 4) * (scale > 0 ? scale : 1));
}

double compute_count_to_confirm_shortfall(const CurvePoint& point, double skew, double z_limit) {
  const auto trial_count = static_cast<double>(point.summary.trial_count);
  const double min_count_for_normality = compute_min_count_for_normality(skew);
  // Skewness shifts the critical value of a t statistic by z²γ/(3√n), where z is z_limit, γ is skew
  // and n is trial_count. This allows three times that shift, since a learning rate near the
  // stability limit causes rare jumps that the other trials do not reveal.
  const double skew_adjusted_limit = z_limit * (1 + z_limit * skew / std::sqrt(trial_count));
  const bool is_confirmed =
      trial_count > min_count_for_normality && std::abs(point.z) > skew_adjusted_limit;
  return is_confirmed ? 0 : std::max(min_count_for_normality, 2 * trial_count);
}

void classify_steps(const CurvePointList& points, Verdict& verdict) {
  for (std::size_t i = 0; i < points.size();) {
    const std::int64_t step = points[i]->step;
    bool judged = true;
    for (; i < points.size() && points[i]->step == step; ++i)
      judged = judged && points[i]->is_judged;
    (judged ? verdict.judged_steps : verdict.unjudged_steps).push_back(step);
  }
}

}  // namespace learnsim
