// The notation is that of the section "Variance" in docs/theory.md. M and N are the numbers of
// outputs and inputs, and z is the standard normal vector that perturbs the outputs.
#include "host/models/linear/theory/variance.h"

namespace learnsim {
namespace {

// x (x + 2) (x + 4) …, with `count` factors: the moment of order `count` of a χ² variable with x
// degrees of freedom.
double compute_chi_squared_moment(double x, int count) {
  double product = 1;
  for (int i = 0; i < count; ++i) product *= x + 2 * i;
  return product;
}

}  // namespace

VarianceRecurrence::VarianceRecurrence(const LinearProblem& problem, const Modes& modes)
    : curvature_(modes.compute_curvature()) {
  const double m = problem.output_count;
  const double n = problem.input_count;
  const ExtendedFloat start(2 * problem.initial_error);
  mean_unit_ = start.get_exponent();
  unit_ = 2 * mean_unit_;
  const double a = start.to_scaled_double(mean_unit_);
  variance_ = a * a * 2 / (m * n);
  b_ = a * a * (m + n + 1) / (m * n);
  for (std::size_t i = 0; i < modes.sources.size(); ++i) {
    if (modes.sources[i].is_present()) source_count_ = i + 1;
  }
}

std::optional<VarianceRecurrence> VarianceRecurrence::create(const LinearProblem& problem,
                                                             const Modes& modes) {
  if (modes.lambda != std::vector{1.0} || problem.baseline_noise > 0) return std::nullopt;
  const double m = problem.output_count;
  const double n = problem.input_count;
  // r and s are R(i,k) and S(i,k) in docs/theory.md.
  const auto r = [&](int offset, int count) {
    return compute_chi_squared_moment(m + offset, count);
  };
  const auto s = [&](int offset, int count) {
    return compute_chi_squared_moment(n + offset, count);
  };
  VarianceRecurrence variance(problem, modes);

  if (has_rule(problem, "gradient")) {
    constexpr int kTeacher = 1;
    const double per_q = 1 / (m * n);
    variance.per_k4_ = {1, s(4, 1), s(4, 2), 1};
    variance.cross_per_b_ = s(2, 1);
    variance.per_qa_[kTeacher].add(per_q, {1, r(2, 1) * s(2, 1), 2 * r(2, 1) * s(2, 2), m + n});
    variance.per_qq_[kTeacher][kTeacher] = per_q * per_q * r(0, 2) * s(0, 2);
    return variance;
  }
  if (!has_rule(problem, "node")) return std::nullopt;

  // The square of each source's term in the learning signal (the measured difference of errors) is
  // proportional to this power of |z|².
  constexpr PerSource<int> kPowers = {2, 1, 0};
  // Converts the injection of a source with power k to v_k g² in docs/theory.md.
  const auto per_q = [&](int k) { return 1 / (n * r(0, k + 1)); };
  variance.per_k4_ = {3, 3 * r(4, 1) * s(4, 1), 3 * r(4, 2) * s(4, 2), m + n + 4};
  for (std::size_t i = 0; i < kPowers.size(); ++i) {
    const int k = kPowers[i];
    variance.per_qa_[i].add(per_q(k), {r(2, k), 3 * r(2, k + 1) * s(2, 1),
                                       6 * r(2, k + 2) * s(2, 2), r(0, k + 1) + n * r(2, k)});
    for (std::size_t j = 0; j < kPowers.size(); ++j) {
      // Given z, the perturbation's term is fixed and the others are normal.
      const double kurtosis = i + j == 0 ? 1 : 3;
      variance.per_qq_[i][j] =
          per_q(k) * per_q(kPowers[j]) * kurtosis * r(0, k + kPowers[j] + 2) * s(0, 2);
    }
  }
  return variance;
}

void VarianceRecurrence::rescale(std::int64_t mean_unit) {
  const ExtendedFloat variance(variance_, unit_);
  const ExtendedFloat b(b_, unit_);
  mean_unit_ = mean_unit;
  unit_ = std::max({variance.get_exponent(), b.get_exponent(), 2 * mean_unit});
  variance_ = variance.to_scaled_double(unit_);
  b_ = b.to_scaled_double(unit_);
  to_unit_ = ExtendedFloat::make_power_of_two_or_zero(2 * mean_unit - unit_);
}

}  // namespace learnsim
