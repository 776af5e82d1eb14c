#include "host/statistics/exact_sum.h"

#include <algorithm>

namespace learnsim {

ExactSum::ExactSum(const Digits& digits)
    : limbs_(digits.words.begin(), digits.words.end()), first_limb_index_(digits.first) {
  if (!digits.is_negative) return;
  for (Limb& limb : limbs_) limb = -limb;
}

ExactSum::Digits ExactSum::to_digits() const {
  Limb carry = 0;
  for (const Limb limb : limbs_) carry = (carry + limb) >> 64;
  Digits digits = {carry < 0, first_limb_index_, {}};
  std::vector<std::uint64_t>& words = digits.words;
  words.reserve(limbs_.size() + 1);
  carry = 0;
  for (const Limb limb : limbs_) {
    carry += digits.is_negative ? -limb : limb;
    words.push_back(static_cast<std::uint64_t>(carry));
    carry >>= 64;
  }
  words.push_back(static_cast<std::uint64_t>(carry));

  while (!words.empty() && words.back() == 0) words.pop_back();
  if (words.empty()) return {};
  const auto lowest = std::ranges::find_if(words, [](std::uint64_t word) { return word != 0; });
  digits.first += static_cast<int>(lowest - words.begin());
  words.erase(words.begin(), lowest);
  return digits;
}

}  // namespace learnsim
