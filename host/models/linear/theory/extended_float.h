// A floating-point number with the precision of a double and a 64-bit exponent. Internal to this
// directory.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace learnsim {

// The non-negative value fraction · 2^exponent. It is mainly a storage format: callers compute in
// doubles, in units of a power of two near the largest operand.
class ExtendedFloat {
 public:
  ExtendedFloat() = default;

  // Constructs the number value · 2^unit.
  explicit ExtendedFloat(double value, std::int64_t unit = 0) {
    if (value < std::numeric_limits<double>::min()) [[unlikely]] {
      if (value == 0) return;
      value *= 0x1p64;
      unit -= 64;
    }
    // Calling std::frexp here would dominate the time of a step.
    const auto bits = std::bit_cast<std::int64_t>(value);
    const std::int64_t binary_exponent = (bits >> 52) - 1023;
    fraction_ = std::bit_cast<double>(bits - (binary_exponent << 52));
    exponent_ = unit + binary_exponent;
  }

  static ExtendedFloat exp2(double x) {
    const auto integer_part = static_cast<std::int64_t>(x);
    return ExtendedFloat(std::exp2(x - static_cast<double>(integer_part)), integer_part);
  }

  // Returns 2^binary_exponent, or 0 if that is negligible relative to 1, so that products of
  // several results are never denormal.
  static double make_power_of_two_or_zero(std::int64_t binary_exponent) {
    return binary_exponent < -300 ? 0 : std::bit_cast<double>((binary_exponent + 1023) << 52);
  }

  std::int64_t get_exponent() const { return exponent_; }

  // Returns the value divided by 2^unit. `unit` must not be far below the exponent.
  double to_scaled_double(std::int64_t unit) const {
    return fraction_ * make_power_of_two_or_zero(exponent_ - unit);
  }

  ExtendedFloat operator*(const ExtendedFloat& other) const {
    return ExtendedFloat(fraction_ * other.fraction_, exponent_ + other.exponent_);
  }

  ExtendedFloat sqrt() const {
    return ExtendedFloat(std::sqrt(fraction_ * (1 + (exponent_ & 1))), exponent_ >> 1);
  }

  // Returns infinity or 0 if the value is outside the range of a double.
  double to_double() const {
    return std::ldexp(fraction_,
                      static_cast<int>(std::clamp<std::int64_t>(exponent_, -2000, 2000)));
  }

 private:
  double fraction_ = 0;
  std::int64_t exponent_ = -(std::int64_t{1} << 60);  // the exponent of zero, below all others
};

}  // namespace learnsim
