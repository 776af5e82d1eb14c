// The optimizers, as specified in training_config.h. The first registry entry is the default.
//
// An optimizer is constructed once per step, and computes the update direction, which the learning
// rate then multiplies. `m` and `v` point to its first and second moments, and are accessed only if
// it has them. `summation` is a policy from summation.h. V is a float or a SIMD vector of floats,
// and Math supplies the math functions for it.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kernels/common/registry.h"
#include "kernels/network/core/training_config.h"

namespace learnsim::network {

// An optimizer is passed to GPU kernels by value.
// Only signatures are checked, and they do not depend on Math, so `void` stands for it.
template <class T>
concept WeightOptimizer =
    std::is_trivially_copyable_v<T> &&
    requires(const T optimizer, const OptimizerSettings& settings, std::uint32_t step,
             float gradient, float* state) {
      { T::kName } -> std::convertible_to<std::string_view>;
      { T::kHasSecondMoment } -> std::convertible_to<bool>;
      { T::has_first_moment(settings) } -> std::same_as<bool>;
      { T::make_for_step(settings, step) } -> std::same_as<T>;
      {
        optimizer.template compute_direction<void>(gradient, state, state, NaiveSummation())
      } -> std::same_as<float>;
    };

struct Sgd {
  static constexpr const char* kName = "sgd";
  static constexpr bool kHasSecondMoment = false;
  static bool has_first_moment(const OptimizerSettings& settings) { return settings.momentum != 0; }

  static LEARNSIM_INLINE Sgd make_for_step(const OptimizerSettings& settings,
                                           std::uint32_t /*step*/) {
    return {settings.momentum};
  }

  template <class Math, class V, class Summation>
  LEARNSIM_INLINE V compute_direction(V gradient, float* m, float* /*v*/,
                                      Summation /*summation*/) const {
    if (momentum == 0) return gradient;
    const V velocity = momentum * Math::load_floats(m) + gradient;
    Math::store_floats(velocity, m);
    return velocity;
  }

  float momentum;
};

// Kingma and Ba 2015, algorithm 1.
struct Adam {
  static constexpr const char* kName = "adam";
  static constexpr bool kHasSecondMoment = true;
  static bool has_first_moment(const OptimizerSettings& /*settings*/) { return true; }

  static LEARNSIM_INLINE Adam make_for_step(const OptimizerSettings& settings, std::uint32_t step) {
    const double sqrt_beta2_correction = std::sqrt(1 - std::pow(settings.beta2, step + 1.0));
    return {static_cast<float>(1 - settings.beta1), static_cast<float>(1 - settings.beta2),
            static_cast<float>(sqrt_beta2_correction / (1 - std::pow(settings.beta1, step + 1.0))),
            static_cast<float>(sqrt_beta2_correction * settings.epsilon)};
  }

  template <class Math, class V, class Summation>
  LEARNSIM_INLINE V compute_direction(V gradient, float* m, float* v, Summation summation) const {
    const V mean = Math::load_floats(m) + one_minus_beta1 * (gradient - Math::load_floats(m));
    const V mean_square = summation.template add<Math>(
        one_minus_beta2 * (gradient * gradient - Math::load_floats(v)), v);
    Math::store_floats(mean, m);
    return Math::divide(bias_correction * mean, Math::sqrt(mean_square) + epsilon);
  }

  float one_minus_beta1;
  float one_minus_beta2;
  float bias_correction;  // √(1 − β₂^(t+1)) / (1 − β₁^(t+1)) at step t; its numerator also scales
                          // `epsilon`
  float epsilon;
};

// Duchi, Hazan and Singer 2011, in its diagonal form.
struct Adagrad {
  static constexpr const char* kName = "adagrad";
  static constexpr bool kHasSecondMoment = true;
  static bool has_first_moment(const OptimizerSettings& /*settings*/) { return false; }

  static LEARNSIM_INLINE Adagrad make_for_step(const OptimizerSettings& settings,
                                               std::uint32_t /*step*/) {
    return {settings.epsilon};
  }

  template <class Math, class V, class Summation>
  LEARNSIM_INLINE V compute_direction(V gradient, float* /*m*/, float* v,
                                      Summation summation) const {
    const V sum = summation.template add<Math>(gradient * gradient, v);
    return Math::divide(gradient, Math::sqrt(sum) + epsilon);
  }

  float epsilon;
};

template <WeightOptimizer... Entries>
using OptimizerRegistry = Registry<Entries...>;

using Optimizers = OptimizerRegistry<Sgd, Adam, Adagrad>;

}  // namespace learnsim::network
