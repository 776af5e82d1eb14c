// Detects a change in the data distribution from the training error alone.
#pragma once

#include <cstdint>

#include "kernels/common/macros.h"
#include "kernels/network/core/summation.h"

namespace learnsim::network {

struct DetectorSettings {
  float drift;                 // subtracted from the cumulative sum at each step
  float threshold;             // a cumulative sum above this raises an alarm
  std::uint32_t window_steps;  // the time constant of the running mean
  std::uint32_t hold_steps;    // the duration of an alarm
  float rate_factor;           // multiplies the learning rate during an alarm
  bool compensated = false;    // whether the running mean uses Kahan summation
};

// Page's cumulative sum (CUSUM) test on the distance E between the outputs and the target, relative
// to the running mean of E.
struct CusumDetector {
  float mean_error = 0;
  float cumulative_sum = 0;
  std::uint32_t alarm_end_step = 0;
  std::uint32_t alarm_count = 0;       // in this phase
  std::uint32_t first_alarm_step = 0;  // in this phase, as the number of steps observed by then
  float mean_error_residual = 0;

  // Returns the factor for this step's learning rate. `error_norm` is E.
  LEARNSIM_INLINE float observe(float error_norm, std::uint32_t step,
                                const DetectorSettings& settings) {
    const std::uint32_t observed_step_count = step + 1;
    if (step > 0 && step >= alarm_end_step) {
      cumulative_sum += error_norm - mean_error - settings.drift;
      if (cumulative_sum < 0) cumulative_sum = 0;
    }
    if (cumulative_sum > settings.threshold) {
      if (alarm_count++ == 0) first_alarm_step = observed_step_count;
      cumulative_sum = 0;
      alarm_end_step = step + settings.hold_steps;
    }
    const float change =
        (error_norm - mean_error) / static_cast<float>(observed_step_count < settings.window_steps
                                                           ? observed_step_count
                                                           : settings.window_steps);
    mean_error = settings.compensated ? add_compensated(mean_error, change, mean_error_residual)
                                      : mean_error + change;
    return step < alarm_end_step ? settings.rate_factor : 1;
  }
};

}  // namespace learnsim::network
