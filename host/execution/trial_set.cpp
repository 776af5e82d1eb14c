#include "host/execution/trial_set.h"

#include <algorithm>

namespace learnsim {

std::uint64_t TrialSet::size() const {
  std::uint64_t size = 0;
  for (const TrialRange& range : ranges_) size += range.size();
  return size;
}

bool TrialSet::contains(TrialRange range) const {
  const auto next = std::ranges::upper_bound(ranges_, range.first, {}, &TrialRange::end);
  return next != ranges_.end() && next->first <= range.first && range.end <= next->end;
}

bool TrialSet::overlaps(TrialRange range) const {
  const auto next = std::ranges::upper_bound(ranges_, range.first, {}, &TrialRange::end);
  return next != ranges_.end() && next->first < range.end;
}

void TrialSet::add(TrialRange range) {
  if (range.first >= range.end) return;
  const auto first = std::ranges::lower_bound(ranges_, range.first, {}, &TrialRange::end);
  const auto last = std::ranges::upper_bound(ranges_, range.end, {}, &TrialRange::first);
  if (first != last) {
    range = {std::min(range.first, first->first), std::max(range.end, (last - 1)->end)};
  }
  ranges_.insert(ranges_.erase(first, last), range);
}

void TrialSet::add(const TrialSet& other) {
  // Sorting first makes every add() below an append.
  std::vector<TrialRange> merged_ranges(ranges_.size() + other.ranges_.size());
  std::ranges::merge(ranges_, other.ranges_, merged_ranges.begin(), {}, &TrialRange::first,
                     &TrialRange::first);
  ranges_.clear();
  for (const TrialRange& range : merged_ranges) add(range);
}

TrialSet TrialSet::subtract(const TrialSet& other) const {
  TrialSet difference;
  for (TrialRange range : ranges_) {
    auto excluded = std::ranges::upper_bound(other.ranges_, range.first, {}, &TrialRange::end);
    for (; excluded != other.ranges_.end() && excluded->first < range.end; ++excluded) {
      difference.add(TrialRange{range.first, excluded->first});
      range.first = excluded->end;
    }
    difference.add(range);
  }
  return difference;
}

std::string TrialSet::to_string() const {
  constexpr std::size_t kMaxListedRangeCount = 6;
  std::string text;
  std::uint64_t unlisted_count = size();
  for (std::size_t i = 0; i < std::min(ranges_.size(), kMaxListedRangeCount); ++i) {
    const TrialRange& range = ranges_[i];
    if (i > 0) text += i + 1 == ranges_.size() ? " and " : ", ";
    text += std::to_string(range.first);
    if (range.size() > 1) text += " to " + std::to_string(range.end - 1);
    unlisted_count -= range.size();
  }
  return unlisted_count == 0 ? text : text + " and " + std::to_string(unlisted_count) + " more";
}

TrialSet compute_union(std::span<const TrialSet> sets) {
  TrialSet combined;
  for (const TrialSet& set : sets) combined.add(set);
  return combined;
}

}  // namespace learnsim
