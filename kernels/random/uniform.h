// Converts a random word to a uniform variate. NVRTC also compiles this file, so it uses no
// standard header.
#pragma once

#include "kernels/common/macros.h"

namespace learnsim {

// Returns the midpoint of the interval that the leading bits of `word` select: 23 bits for a float,
// and all 32 for a double.
template <class Real = float>
LEARNSIM_INLINE Real to_uniform(unsigned word) {
  if constexpr (sizeof(Real) == sizeof(float)) {
    return static_cast<float>(static_cast<int>(word >> 9)) * 0x1p-23F + 0x1p-24F;
  } else {
    return static_cast<int>(word ^ 0x80000000U) * 0x1p-32 + (0.5 + 0x1p-33);
  }
}

}  // namespace learnsim
