// The gain and the perturbation size as functions of the step. The simulation and the theory both
// use this definition. σ is the standard deviation of the perturbation, η is the learning rate, and
// the gain g = ησ² is the effective learning rate (g = η for the exact gradient). E₀ is the initial
// error, and "the paper" is the one that docs/theory.md cites.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "host/base/value.h"

namespace learnsim {

// "At step t" means in the update that leads from step t to step t + 1.
struct Schedule {
  double rate = 0;                                              // η₀ = η(0) σ(0)²
  double sigma = 0;                                             // σ₀
  double decay_time = std::numeric_limits<double>::infinity();  // T in σ(t)² = σ₀² e^(−t/T)
  bool adapt_rate = true;                                       // η grows as σ² shrinks
  double decay_power = 0;  // if > 0, p in σ(t)² = σ₀² (1 + t/T)^−p, which replaces the exponential

  // The error schedule: σ(t)² = σ₀² Ē(t)/E₀, where Ē is a trial's running mean of its observed
  // error. Ē differs between trials, so the functions below return the values at step 0.
  bool follows_error = false;
  double error_window = 100;  // the latest error has weight 1/error_window in Ē

  // One value per step, or empty. The last value also applies to all later steps.
  DoubleArray rates = {};   // overrides the gain schedule; `rate` is its first value
  DoubleArray sigmas = {};  // overrides the decay of σ; `sigma` is its first value

  bool has_rates() const { return !rates.get_items().empty(); }
  bool has_sigmas() const { return !sigmas.get_items().empty(); }

  // g = ησ². A gain that decays below e^−650 has no effect, and is flushed to 0 to avoid slow
  // denormals.
  double compute_gain(std::int64_t step) const {
    if (has_rates()) return get_step_value(rates, step);
    if (has_constant_gain()) return rate;
    const double log_decay = compute_log_decay(step);
    return log_decay > std::log(rate) + 650 ? 0 : rate * std::exp(-log_decay);
  }

  // Returns log₂ σ at `step`, because σ can underflow a double long before a run ends. Always
  // finite.
  double compute_log2_sigma(std::int64_t step) const {
    if (has_sigmas()) return std::log2(get_step_value(sigmas, step));
    return std::log2(sigma) - 0.5 * std::numbers::log2e * compute_log_decay(step);
  }

  // Returns log(σ₀²/σ²) at `step`. The upper limits keep it finite for a tiny T, and apply only
  // where σ is negligible.
  double compute_log_decay(std::int64_t step) const {
    if (has_sigmas()) return 2 * std::log(sigma / get_step_value(sigmas, step));
    const double time_ratio = static_cast<double>(step) / decay_time;
    return decay_power > 0 ? decay_power * std::log1p(std::min(time_ratio, 1e300))
                           : std::min(time_ratio, 1e15);
  }

  // Whether σ, the gain, or both are the same at every step.
  bool has_constant_sigma() const { return !has_sigmas() && std::isinf(decay_time); }
  bool has_constant_gain() const { return !has_rates() && (adapt_rate || has_constant_sigma()); }
  bool is_constant() const { return has_constant_sigma() && has_constant_gain(); }

  // Whether the gain decays monotonically with σ², as in the paper's figure 3.
  bool has_decaying_gain() const { return !has_constant_gain() && !has_rates() && !has_sigmas(); }

  // The maximum gain over all steps. Takes linear time in the length of a per-step list.
  double find_max_gain() const {
    if (has_rates()) return std::ranges::max(rates.get_items());
    if (!has_sigmas() || adapt_rate) return rate;
    return compute_gain(std::ranges::max_element(sigmas.get_items()) - sigmas.get_items().begin());
  }

 private:
  static double get_step_value(const DoubleArray& values, std::int64_t step) {
    return values.get_items()[std::min<std::size_t>(step, values.get_items().size() - 1)];
  }
};

}  // namespace learnsim
