// The forgetting measures of one trial. docs/networks.md and docs/continual.md define them.
#pragma once

#include <array>
#include <span>
#include <vector>

namespace learnsim {

// The accuracies at one recorded step at or after a phase switch, on the old classes (no longer
// trained on) and on the new classes. Values between records are linearly interpolated.
struct RetentionPoint {
  double elapsed_steps;  // since the switch
  double old_accuracy;
  double new_accuracy;
};

// The levels of new accuracy, in percent, at which the old accuracy is measured.
inline constexpr std::array kMatchedLevels = {10, 20, 30, 40, 50, 60, 70, 80, 90, 95};

// compute_half_life() returns the number of steps until the old accuracy falls to half its initial
// value, and find_new_accuracy_crossing() the point at which the new accuracy first reaches
// `level`. Both return kNoValue (censored) if the trial never crosses the level. The half-life is
// kUndefinedValue if the old accuracy starts at 0.
double compute_half_life(std::span<const RetentionPoint> path);
RetentionPoint find_new_accuracy_crossing(std::span<const RetentionPoint> path, double level);

// Returns the maximum of min(old_accuracy, new_accuracy) along `path`.
double compute_best_joint_accuracy(std::span<const RetentionPoint> path);

// Sorts each layer's units by descending `values`, splits them into `group_count` equal groups, and
// returns each group's mean of `quantities`, averaged over the layers.
std::vector<double> compute_means_by_rank(std::span<const float> values,
                                          std::span<const double> quantities,
                                          std::span<const int> layer_widths, int group_count);

// Returns the mean of the `values` that are not NaN.
double compute_nan_mean(std::span<const double> values);

// Means over the tasks that started before the last phase. Each compares a task's final accuracy
// with its accuracy at the end of its first phase (first), or with its best accuracy at the end of
// any phase before the last (best).
struct TransferMeasures {
  double backward;    // final − first
  double from_first;  // first − final
  double from_best;   // best − final
};

// rows[i] holds the accuracy after phase i on each task that had started by then.
TransferMeasures compute_transfer(std::span<const std::vector<double>> rows);

}  // namespace learnsim
