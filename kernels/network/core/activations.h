// The activation functions of the hidden units. Each gives its derivative as a function of its
// output. The first registry entry is the default. V is a float or a SIMD vector of floats, and
// Math supplies the math functions for it.
#pragma once

#include <concepts>
#include <string_view>

#include "kernels/common/macros.h"
#include "kernels/common/registry.h"

namespace learnsim::network {

// Only signatures are checked, and they do not depend on Math, so `void` stands for it.
template <class T>
concept ActivationFunction = requires(float x) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::template compute_output<void>(x) } -> std::same_as<float>;
  { T::template compute_derivative<void>(x) } -> std::same_as<float>;
};

struct Sigmoid {
  static constexpr const char* kName = "sigmoid";
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_output(V input) {
    return Math::divide(V{} + 1.0F, 1.0F + Math::exp(-input));
  }
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_derivative(V activation) {
    return activation * (1.0F - activation);
  }
};

struct Tanh {
  static constexpr const char* kName = "tanh";
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_output(V input) {
    return 2.0F * Sigmoid::compute_output<Math>(2.0F * input) - 1.0F;
  }
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_derivative(V activation) {
    return 1.0F - activation * activation;
  }
};

struct Relu {
  static constexpr const char* kName = "relu";
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_output(V input) {
    return Math::max(input, V{});
  }
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_derivative(V activation) {
    return Math::one_if_positive(activation);
  }
};

struct Identity {
  static constexpr const char* kName = "linear";
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_output(V input) {
    return input;
  }
  template <class Math, class V>
  static LEARNSIM_INLINE V compute_derivative(V /*activation*/) {
    return V{} + 1.0F;
  }
};

template <ActivationFunction... Entries>
using ActivationRegistry = Registry<Entries...>;

using Activations = ActivationRegistry<Sigmoid, Tanh, Relu, Identity>;

}  // namespace learnsim::network
