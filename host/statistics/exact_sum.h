// An exact, arbitrary-precision sum of integers of widely different magnitudes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/statistics/bucket.h"

namespace learnsim {

// The value is the sum of get_limbs()[i] * 2^(64 (get_first_limb_index() + i)). Only the limbs in
// use are stored. Each limb has 128 bits for a 64-bit digit, so carry propagation can be deferred
// for 2^63 additions.
class ExactSum {
 public:
  using Limb = statistics::Int128;

  // The canonical form: ± the sum of words[i] * 2^(64 (first + i)), with no leading or trailing
  // zero word.
  struct Digits {
    bool is_negative = false;
    int first = 0;
    std::vector<std::uint64_t> words;
  };

  ExactSum() = default;
  explicit ExactSum(const Digits& digits);
  Digits to_digits() const;

  // Adds term * 2^exponent, for an exponent of at least 0.
  template <class Integer128>
  void add(Integer128 term, int exponent) {
    const int offset = exponent % 64;
    Limb* const limb = ensure_limbs(exponent / 64, 3);
    const Integer128 upper = term >> (64 - offset);
    limb[0] += static_cast<std::uint64_t>(term) << offset;
    limb[1] += static_cast<std::uint64_t>(upper);
    limb[2] += static_cast<Limb>(upper >> 64);
  }

  void merge(const ExactSum& other) {
    if (other.limbs_.empty()) return;
    Limb* limb = ensure_limbs(other.first_limb_index_, other.limbs_.size());
    for (const Limb term : other.limbs_) *limb++ += term;
  }

  int get_first_limb_index() const { return first_limb_index_; }
  std::span<const Limb> get_limbs() const { return limbs_; }

 private:
  // Allocates the `limb_count` limbs from index `first` if necessary, and returns a pointer to
  // them.
  Limb* ensure_limbs(int first, std::size_t limb_count) {
    if (limbs_.empty()) first_limb_index_ = first;
    if (first < first_limb_index_) {
      limbs_.insert(limbs_.begin(), first_limb_index_ - first, 0);
      first_limb_index_ = first;
    }
    const std::size_t start = first - first_limb_index_;
    if (start + limb_count > limbs_.size()) limbs_.resize(start + limb_count);
    return &limbs_[start];
  }

  std::vector<Limb> limbs_;
  int first_limb_index_ = 0;
};

}  // namespace learnsim
