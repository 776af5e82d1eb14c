// The loss functions. The first registry entry is the default.
//
// An engine finds the maximum logit, converts each logit to a term, and sums the terms. From those,
// a loss computes each output's error (output minus target), its delta (the derivative of the loss
// with respect to its logit), and the loss value. `target` is 1 for the example's class and 0 for
// the others. No error is computed as a difference of numbers near 1, because the gates (dropout
// rules) depend on ratios of errors, however small. V is a float or a SIMD vector of floats, and
// Math supplies the math functions for it.
#pragma once

#include <cmath>
#include <concepts>
#include <string_view>

#include "kernels/common/macros.h"
#include "kernels/common/registry.h"
#include "kernels/network/core/activations.h"

namespace learnsim::network {

// The logit of a padding output. Its term is 0.
inline constexpr float kPaddingLogit = -1e38F;

struct LossTerms {
  float target_term = 0;
  float other_term_sum = 0;
  float squared_term_sum = 0;  // over all terms, including the target's
};

// Only signatures are checked, and they do not depend on Math, so `void` stands for it.
template <class T>
concept LossFunction = requires(float x, const LossTerms& sums) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::template compute_term<void>(x, x, x) } -> std::same_as<float>;
  { T::compute_error(x, x, sums) } -> std::same_as<float>;
  { T::compute_delta(x, x) } -> std::same_as<float>;
  { T::compute_value(sums, x) } -> std::same_as<float>;
};

// Cross-entropy on softmax outputs.
struct CrossEntropy {
  static constexpr const char* kName = "cross-entropy";

  template <class Math, class V>
  static LEARNSIM_INLINE V compute_term(V logit, V /*target*/, float max_logit) {
    return Math::exp(logit - max_logit);
  }
  template <class V>
  static LEARNSIM_INLINE V compute_error(V output_term, V target, const LossTerms& terms) {
    return (output_term * (1.0F - target) - target * terms.other_term_sum) *
           (1 / (terms.target_term + terms.other_term_sum));
  }
  template <class V>
  static LEARNSIM_INLINE V compute_delta(V output_error, V /*output_term*/) {
    return output_error;
  }
  // `logit_gap` is the maximum logit minus the target's logit.
  static LEARNSIM_INLINE float compute_value(const LossTerms& terms, float logit_gap) {
    return logf(terms.target_term + terms.other_term_sum) + logit_gap;
  }
};

// ½ Σ (output − target)², on sigmoid outputs. A term is the distance from the target.
struct SquaredError {
  static constexpr const char* kName = "squared";

  template <class Math, class V>
  static LEARNSIM_INLINE V compute_term(V logit, V target, float /*max_logit*/) {
    return Sigmoid::compute_output<Math>(logit * (1.0F - 2.0F * target));
  }
  template <class V>
  static LEARNSIM_INLINE V compute_error(V output_term, V target, const LossTerms& /*terms*/) {
    return output_term * (1.0F - 2.0F * target);
  }
  template <class V>
  static LEARNSIM_INLINE V compute_delta(V output_error, V output_term) {
    return output_error * output_term * (1.0F - output_term);
  }
  static LEARNSIM_INLINE float compute_value(const LossTerms& terms, float /*logit_gap*/) {
    return 0.5F * terms.squared_term_sum;
  }
};

// The loss of regression, ½ Σ (output − target)² on linear outputs. Each logit must already have
// its real target subtracted, so this loss is not a value of the key `loss`.
struct SquaredResidual {
  static constexpr const char* kName = "regression";

  template <class Math, class V>
  static LEARNSIM_INLINE V compute_term(V residual, V /*target*/, float /*max_logit*/) {
    return residual;
  }
  template <class V>
  static LEARNSIM_INLINE V compute_error(V residual, V /*target*/, const LossTerms& /*terms*/) {
    return residual;
  }
  template <class V>
  static LEARNSIM_INLINE V compute_delta(V residual, V /*output_term*/) {
    return residual;
  }
  static LEARNSIM_INLINE float compute_value(const LossTerms& terms, float /*logit_gap*/) {
    return 0.5F * terms.squared_term_sum;
  }
};
static_assert(LossFunction<SquaredResidual>);

template <LossFunction... Entries>
using LossRegistry = Registry<Entries...>;

using Losses = LossRegistry<CrossEntropy, SquaredError>;

// The loss of one example. The result is not finite if either logit is not.
template <class Loss>
LEARNSIM_INLINE float compute_loss(const LossTerms& terms, float target_logit,
                                   float max_other_logit) {
  return Loss::compute_value(terms,
                             max_other_logit > target_logit ? max_other_logit - target_logit : 0) +
         0 * (target_logit - max_other_logit);
}

}  // namespace learnsim::network
