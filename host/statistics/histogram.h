// Approximate order statistics in bounded memory.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace learnsim {

// Counts regular (finite, nonzero) values by their bucket key, statistics::get_bucket(). The shift
// is the number of low bits that a key ignores, so each increment doubles the bucket width. The
// histogram uses the smallest shift that leaves at most 1024 buckets, but always keeps at least 6
// mantissa bits. More values never need a smaller shift, so the counts depend on the values alone,
// and not on their order.
class Histogram {
 public:
  struct [[gnu::packed]] Bucket {
    std::uint32_t key;
    std::uint64_t count;
  };

  Histogram() = default;
  // Whether `buckets` is a valid histogram at `shift`.
  static bool is_valid(std::span<const Bucket> buckets, int shift);
  Histogram(std::vector<Bucket> buckets, int shift) : buckets_(std::move(buckets)), shift_(shift) {}

  // Keys must have been formed at a shift of at most get_shift().
  void add(std::span<const std::uint32_t> keys);
  // Adds the buckets of a statistics::ReducedChunk, which were formed at `shift`. May reorder them.
  void add(std::span<std::uint64_t> packed_buckets, int shift);
  void merge(const Histogram& other);
  int get_shift() const { return shift_; }

  // Merges the pending keys into the buckets. Call it before the functions below.
  void flush_pending_keys();
  const std::vector<Bucket>& get_buckets() const { return buckets_; }
  std::uint64_t count_negatives() const;
  // Estimates the value at the zero-based `rank` in sorted order.
  double estimate_value_at_rank(std::uint64_t rank) const;
  // Bounds the error of estimate_value_at_rank(), relative to the value or, for a denormal, to the
  // smallest normal double.
  double get_max_relative_error() const;

 private:
  void count_keys_in_existing_buckets();
  void merge_buckets(std::span<const Bucket> incoming_buckets);

  std::vector<Bucket> buckets_;
  std::vector<std::uint32_t> pending_keys_;  // buffered, to amortize sorting and merging
  int shift_ = 0;
};

}  // namespace learnsim
