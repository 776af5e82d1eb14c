// Policies for adding an increment to a running sum that persists over many steps.
#pragma once

#include <cstddef>

#include "kernels/common/macros.h"

namespace learnsim::network {

// Kahan summation. `residual` carries the part of earlier increments that rounding dropped.
template <class V>
LEARNSIM_INLINE V add_compensated(V sum, V increment, V& residual) {
  const V corrected = increment + residual;
  const V total = sum + corrected;
  residual = corrected - (total - sum);
  return total;
}

// Each add() updates *sum and returns its new value.
struct NaiveSummation {
  static constexpr bool kCompensated = false;

  template <class Math, class V>
  LEARNSIM_INLINE V add(V increment, float* sum) const {
    const V total = Math::load_floats(sum) + increment;
    Math::store_floats(total, sum);
    return total;
  }
};

struct KahanSummation {
  static constexpr bool kCompensated = true;

  template <class Math, class V>
  LEARNSIM_INLINE V add(V increment, float* sum) const {
    V residual = Math::load_floats(sum + residual_offset);
    const V total = add_compensated(Math::load_floats(sum), increment, residual);
    Math::store_floats(residual, sum + residual_offset);
    Math::store_floats(total, sum);
    return total;
  }

  std::ptrdiff_t residual_offset;  // in floats, from a sum to its residual
};

}  // namespace learnsim::network
