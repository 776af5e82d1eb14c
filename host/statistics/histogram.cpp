#include "host/statistics/histogram.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <memory>

#include "kernels/statistics/bucket.h"

namespace learnsim {
namespace {

using statistics::coarsen_bucket;
using statistics::kFinestBits;
using statistics::kMaxBucketCount;
using statistics::kMaxShift;
using Bucket = Histogram::Bucket;

constexpr double kMaxQuantileError = 0.0099;
constexpr std::uint32_t kFirstPositiveKey = 0x80000000U;

// The limit grows with `bucket_count`, so that the cost of each pass over the buckets is amortized
// across a similar number of pending keys.
std::size_t get_max_pending_key_count(std::size_t bucket_count) {
  return std::max<std::size_t>(kMaxBucketCount, bucket_count);
}

template <class Integer>
void sort_ascending(std::span<Integer> values) {
  thread_local const hwy::Sorter sort;
  sort(values.data(), values.size(), hwy::SortAscending());
}

// Appends to a sorted list of buckets and merges those with equal keys. The buffer must be large
// enough. Branch-free, because the key comparisons are unpredictable.
class BucketAppender {
 public:
  BucketAppender(Bucket* buffer, int shift) : buffer_(buffer), shift_(shift) {}

  void append(Bucket bucket) {
    const std::uint32_t key = coarsen_bucket(bucket.key, shift_);
    const std::uint64_t is_same_key = key == key_ ? 1 : 0;
    size_ += 1 - is_same_key;
    count_ = (count_ & (0 - is_same_key)) + bucket.count;
    key_ = key;
    buffer_[size_ - 1] = {key, count_};
  }

  std::span<Bucket> get_buckets() const { return {buffer_, size_}; }

 private:
  Bucket* buffer_;
  int shift_;
  std::size_t size_ = 0;
  std::uint32_t key_ = 0;  // no regular value has key 0
  std::uint64_t count_ = 0;
};

// The smallest shift, starting at `shift`, that leaves at most kMaxBucketCount buckets.
int find_min_shift(std::span<const Bucket> buckets, int shift) {
  if (buckets.size() <= kMaxBucketCount || shift == kMaxShift) return shift;
  // Adjacent buckets merge at the shift that drops the highest bit in which their keys differ.
  std::array<std::size_t, 33> merge_count_at_shift = {};
  for (std::size_t i = 1; i < buckets.size(); ++i) {
    ++merge_count_at_shift[std::bit_width(buckets[i - 1].key ^ buckets[i].key)];
  }
  for (std::size_t remaining_count = buckets.size();
       remaining_count > kMaxBucketCount && shift < kMaxShift;) {
    remaining_count -= merge_count_at_shift[++shift];
  }
  return shift;
}

// The minimum and maximum value of the bucket with `key`, at shift 0.
std::array<double, 2> get_bucket_bounds(std::uint32_t key) {
  const std::uint64_t magnitude_bits = std::uint64_t{statistics::get_top_bits(key)} << 32;
  const auto near_zero = std::bit_cast<double>(magnitude_bits);
  const auto far_from_zero = std::bit_cast<double>(magnitude_bits | 0xffffffffU);
  return {std::min(near_zero, far_from_zero), std::max(near_zero, far_from_zero)};
}

// The shortest decimal in [low, high], so that an accuracy of 0.9731 is reported as 0.9731.
double find_shortest_decimal(double low, double high) {
  const double middle = std::lerp(low, high, 0.5);
  // The finest buckets have a relative width of 4.7e-7 to 9.6e-7, so eight digits always suffice,
  // and rounding to six digits also finds any shorter decimal. Buckets of denormals are wider.
  for (int decimals = std::isnormal(middle) ? 5 : 0;; ++decimals) {
    std::array<char, 32> text = {};
    const char* const end = std::to_chars(text.data(), text.data() + text.size(), middle,
                                          std::chars_format::scientific, decimals)
                                .ptr;
    double rounded = HUGE_VAL;
    std::from_chars(text.data(), end, rounded);
    if (low <= rounded && rounded <= high) return rounded;
  }
}

double get_relative_bucket_width(int shift) { return std::ldexp(1.0, shift - kFinestBits); }

}  // namespace

bool Histogram::is_valid(std::span<const Bucket> buckets, int shift) {
  if (shift < 0 || shift > kMaxShift || find_min_shift(buckets, shift) != shift) return false;
  std::uint32_t previous = 0;
  return std::ranges::all_of(buckets, [&](Bucket bucket) {
    return std::exchange(previous, +bucket.key) < bucket.key && bucket.count > 0 &&
           coarsen_bucket(bucket.key, shift) == bucket.key &&
           std::isfinite(get_bucket_bounds(bucket.key)[0]);
  });
}

void Histogram::add(std::span<const std::uint32_t> keys) {
  if (const std::size_t max_pending_count = get_max_pending_key_count(buckets_.size());
      pending_keys_.size() + keys.size() > max_pending_count) {
    count_keys_in_existing_buckets();
    if (pending_keys_.size() > max_pending_count / 4) flush_pending_keys();
  }
  pending_keys_.insert(pending_keys_.end(), keys.begin(), keys.end());
}

void Histogram::add(std::span<std::uint64_t> packed_buckets, int shift) {
  const auto unpack = [](std::uint64_t packed) {
    return Bucket{static_cast<std::uint32_t>(packed >> 32), static_cast<std::uint32_t>(packed)};
  };
  std::uint64_t total = 0;
  for (const std::uint64_t packed : packed_buckets) total += unpack(packed).count;
  if (total > kMaxBucketCount / 4 || shift > shift_) {
    shift_ = std::max(shift_, shift);
    sort_ascending(packed_buckets);
    std::vector<Bucket> buckets(packed_buckets.size());
    std::ranges::transform(packed_buckets, buckets.begin(), unpack);
    return merge_buckets(buckets);
  }
  std::array<std::uint32_t, kMaxBucketCount / 4> keys;
  std::uint32_t* end = keys.data();
  for (const std::uint64_t packed : packed_buckets) {
    const Bucket bucket = unpack(packed);
    end = std::fill_n(end, bucket.count, +bucket.key);
  }
  add(std::span<const std::uint32_t>(keys.data(), end));
}

void Histogram::merge(const Histogram& other) {
  if (!other.buckets_.empty() || other.shift_ > shift_) {
    shift_ = std::max(shift_, other.shift_);
    merge_buckets(other.buckets_);
  }
  add(other.pending_keys_);
}

// Most keys belong to an existing bucket, which a hash table finds several times faster than
// sorting. Keys of new buckets, or of buckets lost to a hash collision, remain pending.
void Histogram::count_keys_in_existing_buckets() {
  if (buckets_.empty()) return;
  const int shift = shift_;
  const int slot_bits = std::bit_width(buckets_.size() - 1) + 2;
  const auto hash_to_slot = [=](std::uint32_t key) {
    return (key >> shift) * 0x9e3779b97f4a7c15 >> (64 - slot_bits);
  };
  std::vector<std::uint32_t> table(std::size_t{1} << slot_bits);
  const std::span buckets(buckets_);
  for (std::size_t i = 0; i < buckets.size(); ++i) table[hash_to_slot(buckets[i].key)] = i;

  std::size_t remaining_count = 0;
  for (const std::uint32_t key : pending_keys_) {
    Bucket& bucket = buckets[table[hash_to_slot(key)]];
    if (bucket.key == coarsen_bucket(key, shift)) {
      ++bucket.count;
    } else {
      pending_keys_[remaining_count++] = key;
    }
  }
  pending_keys_.resize(remaining_count);
}

void Histogram::flush_pending_keys() {
  if (pending_keys_.empty()) return;
  sort_ascending(std::span(pending_keys_));
  const auto buffer = std::make_unique_for_overwrite<Bucket[]>(pending_keys_.size());
  BucketAppender pending_buckets(buffer.get(), shift_);
  for (const std::uint32_t key : pending_keys_) pending_buckets.append({key, 1});
  merge_buckets(pending_buckets.get_buckets());
  pending_keys_.clear();
}

void Histogram::merge_buckets(std::span<const Bucket> incoming_buckets) {
  const auto buffer =
      std::make_unique_for_overwrite<Bucket[]>(buckets_.size() + incoming_buckets.size());
  BucketAppender merged(buffer.get(), shift_);
  std::size_t i = 0;
  std::size_t j = 0;
  while (i < buckets_.size() && j < incoming_buckets.size()) {
    const Bucket existing = buckets_[i];
    const Bucket incoming = incoming_buckets[j];
    const std::uint64_t take_existing = existing.key <= incoming.key ? 1 : 0;
    const std::uint64_t take_incoming = incoming.key <= existing.key ? 1 : 0;
    merged.append(
        {std::min(+existing.key, +incoming.key),
         (existing.count & (0 - take_existing)) + (incoming.count & (0 - take_incoming))});
    i += take_existing;
    j += take_incoming;
  }
  for (; i < buckets_.size(); ++i) merged.append(buckets_[i]);
  for (; j < incoming_buckets.size(); ++j) merged.append(incoming_buckets[j]);

  std::span<Bucket> merged_buckets = merged.get_buckets();
  if (const int shift = find_min_shift(merged_buckets, shift_); shift != shift_) {
    shift_ = shift;
    BucketAppender coarser(buffer.get(), shift_);
    for (const Bucket bucket : merged_buckets) coarser.append(bucket);
    merged_buckets = coarser.get_buckets();
  }
  buckets_.assign(merged_buckets.begin(), merged_buckets.end());
}

std::uint64_t Histogram::count_negatives() const {
  std::uint64_t total = 0;
  for (const Bucket& bucket : buckets_) total += bucket.key < kFirstPositiveKey ? bucket.count : 0;
  return total;
}

double Histogram::estimate_value_at_rank(std::uint64_t rank) const {
  auto bucket = buckets_.begin();
  for (; rank >= bucket->count; ++bucket) rank -= bucket->count;
  const double low = get_bucket_bounds(bucket->key)[0];
  const double high = get_bucket_bounds(bucket->key + (1U << shift_) - 1)[1];
  if (shift_ == 0) return find_shortest_decimal(low, high);
  // The coarsest buckets are wider than the error bound, so the estimate is clamped away from the
  // edges.
  const double max_fraction = get_max_relative_error() / get_relative_bucket_width(shift_);
  const double fraction = (static_cast<double>(rank) + 0.5) / static_cast<double>(bucket->count);
  return std::lerp(low, high, std::clamp(fraction, 1 - max_fraction, max_fraction));
}

double Histogram::get_max_relative_error() const {
  return std::min(get_relative_bucket_width(shift_), kMaxQuantileError);
}

}  // namespace learnsim
