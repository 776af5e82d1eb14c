// Sets of trial indices.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace learnsim {

// The exclusive upper bound of a trial index.
inline constexpr std::uint64_t kTrialIndexLimit = std::uint64_t{1} << 32;

// The half-open range [first, end).
struct TrialRange {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - first; }
  // Splits the range into `part_count` near-equal parts and returns the one at the zero-based
  // `index`. It may be empty.
  TrialRange get_part(std::uint64_t index, std::uint64_t part_count) const {
    return {first + size() * index / part_count, first + size() * (index + 1) / part_count};
  }
  bool operator==(const TrialRange&) const = default;
};

class TrialSet {
 public:
  TrialSet() = default;
  explicit TrialSet(TrialRange range) { add(range); }

  // The ranges are sorted, non-empty and non-adjacent.
  std::span<const TrialRange> get_ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  std::uint64_t size() const;
  // One past the highest trial index, or 0 if the set is empty.
  std::uint64_t end() const { return empty() ? 0 : ranges_.back().end; }

  // Whether the set has all, or any, of the trials of a non-empty `range`.
  bool contains(TrialRange range) const;
  bool overlaps(TrialRange range) const;

  void add(TrialRange range);
  void add(const TrialSet& other);
  TrialSet subtract(const TrialSet& other) const;
  TrialSet intersect(const TrialSet& other) const { return subtract(subtract(other)); }

  // Formats the set as in "0 to 99, 120 and 200 to 299". A long list is truncated.
  std::string to_string() const;

  bool operator==(const TrialSet&) const = default;

 private:
  std::vector<TrialRange> ranges_;
};

TrialSet compute_union(std::span<const TrialSet> sets);

}  // namespace learnsim
