// Checks the two properties that rule.h requires of a learning rule.
#pragma once

#include <cmath>
#include <initializer_list>

namespace learnsim::linear {

// Returns the update of one output, with the error, the perturbation size sigma and the reward
// noise all multiplied by `scale`. `sign` is the sign of that output's error.
template <class Rule>
double compute_scaled_change(double scale, double sign) {
  const double errors[] = {0.83 * sign * scale, -1.9 * scale};
  const double normals[] = {-0.6, 1.4};
  double sums[Rule::kSums + 1] = {};
  for (int output = 0; output < 2; ++output) {
    Rule::measure(errors[output], normals[output], 0.3, sums);
  }
  const double signal = Rule::signal(sums, 0.07, 0.45 * scale, 0.21 * scale);
  return Rule::change(signal, errors[0], normals[0]);
}

// Returns a description of the property that Rule violates, or null. The kernels would give wrong
// results for such a rule, without any other symptom.
template <class Rule>
const char* find_contract_violation() {
  for (const double sign : {1.0, -1.0}) {
    const double expected = compute_scaled_change<Rule>(1, sign);
    for (const double scale : {0x1p-40, 0.5, 4.0, 0x1p40}) {
      const double actual = compute_scaled_change<Rule>(scale, sign) / scale;
      if (!(std::abs(actual - expected) <= 1e-12 * std::abs(expected))) {
        return "its change is not proportional to a common factor on e, sigma and reward";
      }
    }
  }
  double sums[Rule::kSums + 1] = {};
  Rule::measure(0.0, 0.0, 0.0, sums);
  bool ignores_padding = Rule::change(0.9, 0.0, 0.0) == 0;
  for (const double sum : sums) ignores_padding = ignores_padding && sum == 0;
  return ignores_padding ? nullptr : "an output whose e, z and baseline are 0 has an effect";
}

}  // namespace learnsim::linear
