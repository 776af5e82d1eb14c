#include "host/models/network/forgetting.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "host/statistics/records.h"
#include "host/statistics/summary.h"
#include "kernels/network/core/ranking.h"

namespace learnsim {
namespace {

// Interpolates to the zero of a quantity that equals `before` at `from` and `after` at `to`.
RetentionPoint interpolate_crossing(const RetentionPoint& from, const RetentionPoint& to,
                                    double before, double after) {
  const double fraction = before / (before - after);
  return {std::lerp(from.elapsed_steps, to.elapsed_steps, fraction),
          std::lerp(from.old_accuracy, to.old_accuracy, fraction),
          std::lerp(from.new_accuracy, to.new_accuracy, fraction)};
}

// Returns the first point of `path`, interpolated, at which excess(point) ≥ 0. All its fields are
// kNoValue if there is none.
template <class Excess>
RetentionPoint find_first_zero_crossing(std::span<const RetentionPoint> path,
                                        const Excess& excess) {
  for (std::size_t k = 0; k < path.size(); ++k) {
    if (!(excess(path[k]) >= 0)) continue;
    return k == 0
               ? path[0]
               : interpolate_crossing(path[k - 1], path[k], excess(path[k - 1]), excess(path[k]));
  }
  return {kNoValue, kNoValue, kNoValue};
}

}  // namespace

double compute_half_life(std::span<const RetentionPoint> path) {
  const double half_accuracy = path.front().old_accuracy / 2;
  // There was no accuracy to forget.
  if (half_accuracy == 0) return kUndefinedValue;
  return find_first_zero_crossing(
             path, [&](const RetentionPoint& point) { return half_accuracy - point.old_accuracy; })
      .elapsed_steps;
}

RetentionPoint find_new_accuracy_crossing(std::span<const RetentionPoint> path, double level) {
  return find_first_zero_crossing(
      path, [&](const RetentionPoint& point) { return point.new_accuracy - level; });
}

double compute_best_joint_accuracy(std::span<const RetentionPoint> path) {
  const auto get_accuracy_difference = [](const RetentionPoint& point) {
    return point.old_accuracy - point.new_accuracy;
  };
  double best = 0;
  for (std::size_t k = 0; k < path.size(); ++k) {
    best = std::max(best, std::min(path[k].old_accuracy, path[k].new_accuracy));
    if (k > 0 && get_accuracy_difference(path[k - 1]) * get_accuracy_difference(path[k]) < 0) {
      best = std::max(
          best, interpolate_crossing(path[k - 1], path[k], get_accuracy_difference(path[k - 1]),
                                     get_accuracy_difference(path[k]))
                    .old_accuracy);
    }
  }
  return best;
}

std::vector<double> compute_means_by_rank(std::span<const float> values,
                                          std::span<const double> quantities,
                                          std::span<const int> layer_widths, int group_count) {
  std::vector<double> means(group_count);
  for (std::size_t first_unit = 0; const int unit_count : layer_widths) {
    std::vector<std::size_t> order(unit_count);
    std::ranges::iota(order, first_unit);
    first_unit += unit_count;
    // Sort by integer keys, which are totally ordered even for a diverged network's NaNs.
    std::ranges::sort(order, {}, [&](std::size_t unit) {
      return std::pair(network::to_sort_key(-values[unit]), unit);
    });
    for (std::size_t group = 0; group < means.size(); ++group) {
      const std::size_t first = group * order.size() / group_count;
      const std::size_t end = (group + 1) * order.size() / group_count;
      double sum = 0;
      for (std::size_t rank = first; rank < end; ++rank) sum += quantities[order[rank]];
      means[group] += sum / static_cast<double>((end - first) * layer_widths.size());
    }
  }
  return means;
}

double compute_nan_mean(std::span<const double> values) {
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    sum += value;
    ++count;
  }
  return sum / count;
}

TransferMeasures compute_transfer(std::span<const std::vector<double>> rows) {
  std::vector<double> first, best;
  for (const std::vector<double>& row : rows.first(rows.size() - 1)) {
    for (std::size_t task = 0; task < row.size(); ++task) {
      if (task == first.size()) {
        first.push_back(row[task]);
        best.push_back(row[task]);
      }
      best[task] = std::max(best[task], row[task]);
    }
  }
  const double last = compute_nan_mean(std::span(rows.back()).first(first.size()));
  return {last - compute_nan_mean(first), compute_nan_mean(first) - last,
          compute_nan_mean(best) - last};
}

}  // namespace learnsim
