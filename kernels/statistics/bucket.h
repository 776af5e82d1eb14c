// Converts recorded values to integers, whose sums are exact and so independent of the summation
// order.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/common/macros.h"

namespace learnsim::statistics {

using Int128 = __int128;
using Uint128 = unsigned __int128;

inline constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;
inline constexpr std::uint64_t kInfinityBits = std::uint64_t{0x7ff} << 52;
// The NaN for a diverged trial where no infinity applies: in a bounded metric, or in a difference.
inline constexpr std::uint64_t kIndeterminateBits = 0x7ffd'1ff0'd1ff'0000;
// The NaN for a measure that is undefined for a trial, as opposed to censored.
inline constexpr std::uint64_t kUndefinedBits = 0x7ffd'1ff0'd1ff'0001;
// The default quiet NaN. Like every NaN other than the two above, it means a missing value.
inline constexpr std::uint64_t kMissingBits = 0x7ff8'0000'0000'0000;

template <class To, class From>
LEARNSIM_INLINE To cast_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

LEARNSIM_INLINE std::uint64_t get_magnitude_bits(double value) {
  return cast_bits<std::uint64_t>(value) & ~kSignBit;
}

LEARNSIM_INLINE bool is_diverged(double value) {
  return get_magnitude_bits(value) == kInfinityBits ||
         cast_bits<std::uint64_t>(value) == kIndeterminateBits;
}

// Chooses the payload of a NaN result explicitly, since devices propagate payloads differently.
LEARNSIM_INLINE double compute_difference(double minuend, double subtrahend) {
  const double result = minuend - subtrahend;
  if (get_magnitude_bits(result) <= kInfinityBits) return result;
  return cast_bits<double>(is_diverged(minuend) || is_diverged(subtrahend) ? kIndeterminateBits
                                                                           : kMissingBits);
}

// The histogram buckets of values that are counted but not summed. All other values are called
// regular.
enum SpecialBucket : std::uint32_t {
  kMissing,
  kIndeterminate,
  kMinusInfinity,
  kZero,
  kPlusInfinity,
  kUndefined,
  kSpecialBucketCount
};

LEARNSIM_INLINE bool is_regular(double value) {
  return get_magnitude_bits(value) - 1 < kInfinityBits - 1;
}

// The number of mantissa bits that distinguish buckets at shift 0.
inline constexpr int kFinestBits = 20;
// A histogram uses the smallest shift, up to kMaxShift, that leaves at most kMaxBucketCount
// buckets.
inline constexpr unsigned kMaxBucketCount = 1024;
inline constexpr int kMaxShift = kFinestBits - 6;

LEARNSIM_INLINE std::uint32_t coarsen_bucket(std::uint32_t bucket, int shift) {
  return bucket >> shift << shift;
}

// The bucket of a regular value is its top 32 bits, encoded to sort in numerical order, with the
// lowest `shift` bits cleared. That is at least 1 << kFinestBits, so it cannot collide with a
// SpecialBucket.
LEARNSIM_INLINE std::uint32_t get_bucket(double value, int shift) {
  const auto bits = cast_bits<std::uint64_t>(value);
  if (is_regular(value)) {
    const auto top = static_cast<std::uint32_t>(bits >> 32);
    return coarsen_bucket(top ^ ((0 - (top >> 31)) | 0x80000000U), shift);
  }
  if (get_magnitude_bits(value) == 0) return kZero;
  if (get_magnitude_bits(value) == kInfinityBits) {
    return bits == kInfinityBits ? kPlusInfinity : kMinusInfinity;
  }
  if (bits == kUndefinedBits) return kUndefined;
  return bits == kIndeterminateBits ? kIndeterminate : kMissing;
}

// The top 32 bits of the values in a regular bucket of shift 0.
LEARNSIM_INLINE std::uint32_t get_top_bits(std::uint32_t bucket) {
  return bucket >> 31 != 0 ? bucket ^ 0x80000000U : ~bucket;
}

// A band is eight consecutive exponents. A regular value is exactly
// to_band_units(value) * 2^(kBandWidth * band + kUnitExponent), an integer of at most 60 bits.
inline constexpr int kBandWidth = 8;
inline constexpr int kBandCount = 2048 / kBandWidth;
inline constexpr int kUnitExponent = -1075;

LEARNSIM_INLINE int get_band(double value) {
  return static_cast<int>((get_magnitude_bits(value) >> 52) / kBandWidth);
}

LEARNSIM_INLINE std::int64_t to_band_units(double value) {
  constexpr std::uint64_t kLeadingOne = std::uint64_t{1} << 52;
  const std::uint64_t exponent = get_magnitude_bits(value) >> 52;
  const std::uint64_t fraction = get_magnitude_bits(value) & (kLeadingOne - 1);
  const auto units = static_cast<std::int64_t>(
      exponent == 0 ? fraction << 1 : (kLeadingOne | fraction) << exponent % kBandWidth);
  // Branchless negation, since the signs of differences are unpredictable.
  const std::int64_t negative = cast_bits<std::int64_t>(value) >> 63;
  return (units ^ negative) - negative;
}

}  // namespace learnsim::statistics
