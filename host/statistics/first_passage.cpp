#include "host/statistics/first_passage.h"

#include <cmath>

#include "kernels/statistics/bucket.h"

namespace learnsim {

FirstPassageScan::FirstPassageScan(Threshold threshold, std::size_t trial_count)
    : threshold_(threshold), pending_trials_(trial_count), passage_steps_(trial_count, kNoValue) {
  for (std::size_t index = 0; index < trial_count; ++index) pending_trials_[index].index = index;
}

void FirstPassageScan::add_record(std::int64_t step, std::span<const double> values) {
  std::size_t pending_count = 0;
  for (PendingTrial trial : pending_trials_) {
    if (advance_trial(trial, static_cast<double>(step), values[trial.index]))
      pending_trials_[pending_count++] = trial;
  }
  pending_trials_.resize(pending_count);
}

bool FirstPassageScan::advance_trial(PendingTrial& trial, double step, double value) {
  if (statistics::is_diverged(value)) return false;
  if (std::isnan(value)) return true;
  const bool is_first_value = std::isnan(trial.previous_step);
  if (is_first_value) trial.level = threshold_.level * (threshold_.is_relative ? value : 1);
  if (threshold_.is_rising ? value < trial.level : value > trial.level) {
    trial.previous_step = step;
    trial.previous_value = value;
    return true;
  }
  passage_steps_[trial.index] = step;
  if (is_first_value) return false;
  const double fraction = (trial.level - trial.previous_value) / (value - trial.previous_value);
  // std::fmax() also replaces the NaN of a fraction whose two terms overflowed.
  passage_steps_[trial.index] =
      trial.previous_step + std::fmax(std::ceil(fraction * (step - trial.previous_step)), 1);
  return false;
}

}  // namespace learnsim
