// Selects the lowest scores by counting rather than sorting, which suits both SIMD vectors and
// warps.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/common/macros.h"

namespace learnsim::network {

// Greater than the sort key of any number. Padding units have this key.
inline constexpr std::int32_t kMaxSortKey = INT32_MAX;

// Converts a float's bits to an integer with the same ordering. It is its own inverse.
LEARNSIM_INLINE std::int32_t flip_magnitude_bits_if_negative(std::int32_t bits) {
  return bits ^ ((bits >> 31) & INT32_MAX);
}

LEARNSIM_INLINE std::int32_t to_sort_key(float score) {
  score += 0.0F;  // so that −0 ties with +0
  std::int32_t bits = 0;
  memcpy(&bits, &score, sizeof(bits));
  return flip_magnitude_bits_if_negative(bits);
}

LEARNSIM_INLINE float from_sort_key(std::int32_t key) {
  const std::int32_t bits = flip_magnitude_bits_if_negative(key);
  float score = 0;
  memcpy(&score, &bits, sizeof(score));
  return score;
}

// The selected units are those whose sort key is below `key`, and the first `tie_count` of those
// whose sort key equals it.
struct RankThreshold {
  std::int32_t key;
  int tie_count;
};

// An exponential search from `guess`, such as the previous step's threshold, followed by bisection.
// The guess affects only the running time, never which units are selected.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class CountBelow>
LEARNSIM_INLINE RankThreshold find_rank_threshold(int selected_count, std::int32_t guess,
                                                  const CountBelow& count_below) {
  std::int64_t low = INT32_MIN;
  std::int64_t high = std::int64_t{INT32_MAX} + 1;
  std::int64_t candidate = guess;
  std::int64_t stride = 1 << 18;  // about 3% of a float's value
  int below_low_count = 0;
  while (high - low > 1) {
    const int below_count = count_below(static_cast<std::int32_t>(candidate));
    if (below_count == selected_count) return {static_cast<std::int32_t>(candidate), 0};
    if (below_count < selected_count) {
      low = candidate;
      below_low_count = below_count;
    } else {
      high = candidate;
    }
    candidate += below_count < selected_count ? stride : -stride;
    if (low < candidate && candidate < high) {
      stride *= 4;
    } else {
      candidate = (low + high) >> 1;
    }
  }
  return {static_cast<std::int32_t>(low), selected_count - below_low_count};
}

}  // namespace learnsim::network
