// The learning rules of the linear model.
#pragma once

#include "kernels/common/registry.h"
#include "kernels/linear/rule.h"
#include "kernels/linear/rule_headers.h"  // generated; includes every header in rules/

namespace learnsim::linear {

// The first rule is the default.
using Rules = Registry<NodePerturbation, WeightPerturbation, GradientDescent>;

template <class... Entries>
constexpr bool check_rule_interfaces(Registry<Entries...> /*registry*/) {
  static_assert((LearningRule<Entries> && ...), "a rule lacks a member; see kernels/linear/rule.h");
  return true;
}
static_assert(check_rule_interfaces(Rules()));

// A rule's compile-time properties, as run-time values for host code.
struct RuleTraits {
  Perturbs perturbs = Perturbs::kNothing;
  bool takes_baseline_noise = false;
  bool change_reads_error = false;
  int sum_count = 0;
  // Null if the rule has no exact theory.
  Recurrence (*recurrence)(double output_count, double baseline_noise) = nullptr;
};

inline RuleTraits get_rule_traits(int rule) {
  RuleTraits traits;
  Rules::visit(rule, [&]<class Rule>(Rule) {
    traits = {Rule::kPerturbs, Rule::kTakesBaselineNoise, Rule::kChangeReadsError, Rule::kSums};
    if constexpr (requires { &Rule::recurrence; }) traits.recurrence = &Rule::recurrence;
  });
  return traits;
}

}  // namespace learnsim::linear
