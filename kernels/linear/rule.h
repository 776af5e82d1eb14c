// The interface of a learning rule for the linear model. Use rules/node.h as a template.
//
// D = W − W* is the difference between the student's and the teacher's weights. A step draws an
// input x and computes the output error e = Dx, minus any teacher noise. A rule defines the update
// of D with three functions:
//
//   measure(e, z, baseline, sums)        adds one output's terms to the kSums sums over outputs
//   signal(sums, gain, sigma, reward)    returns the scalar learning signal for all outputs
//   change(signal, e, z)                 returns the update of one output or one weight
//
// `z` is the perturbation (see Perturbs), `gain` is the effective learning rate, and `sigma` (σ) is
// the standard deviation of the perturbation. `baseline` is β (the baseline_noise setting) times a
// second standard normal for that output, and `reward` is the noise on a measured error, divided by
// σ. `baseline` and `reward` are 0 if unused. The kernels implement the loops, reductions and
// storage, so the value type V may be float, double or a SIMD vector of either.
//
// The kernels require two properties, which rule_contract.h checks. First, an output whose e, z and
// baseline are 0 adds nothing to the sums and has a zero update, so that shapes can be padded with
// zeros. Second, multiplying e, σ and `reward` by a common factor multiplies the update by that
// factor, so that D can be stored with a separate power-of-two scale.
//
// A rule may also define recurrence(M, β), from which its exact mean error is computed. M is the
// output count, and N is the input count.
#pragma once

#include <concepts>

#include "kernels/common/macros.h"
#include "kernels/linear/recurrence.h"

namespace learnsim::linear {

enum class Perturbs {
  // With u_i = change(signal, e_i, z_i), rules of the kinds kNothing and kOutputs add u xᵀ to D.
  // Most kernels process such steps in blocks: they defer the update of D to the end of the block,
  // and compute
  //   e_t = D x_t + Σ_{s<t} (x_s·x_t) u_s
  // from the overlaps (dot products) of the inputs. This is transparent to the rule.
  kNothing,  // z is 0
  kOutputs,  // z is a standard normal
  // Z is an M × N matrix of standard normals. measure() receives z = Zx, and D_ij is incremented by
  // change(signal, e_i, Z_ij).
  kWeights,
};

// The three functions of a rule, for the value type V.
template <class Rule, class V>
concept HasRuleFunctions = requires(V value, V* sums, const V* completed_sums) {
  Rule::measure(value, value, value, sums);
  { Rule::signal(completed_sums, value, value, value) } -> std::convertible_to<V>;
  { Rule::change(value, value, value) } -> std::convertible_to<V>;
};

// The members that a rule must have. rules.h asserts this for every registered rule.
template <class Rule>
concept LearningRule = requires {
  { Rule::kName } -> std::convertible_to<const char*>;
  { Rule::kPerturbs } -> std::convertible_to<Perturbs>;
  { Rule::kTakesBaselineNoise } -> std::convertible_to<bool>;
  { Rule::kChangeReadsError } -> std::convertible_to<bool>;
  requires Rule::kSums >= 0;
} && HasRuleFunctions<Rule, float> && HasRuleFunctions<Rule, double>;

}  // namespace learnsim::linear
