// A fake simulator with known records, and helpers that build ensembles of fakes.
#pragma once

#include <atomic>
#include <cmath>
#include <deque>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "host/execution/local_runner.h"
#include "host/execution/tally_encoding.h"

namespace learnsim {

struct FakeSimulator : Simulator {
  // Records a curve (one value at each of `recorded_steps`), and one measure (a scalar per trial)
  // that is not compared with the baseline variant.
  FakeSimulator(int value_salt, const std::vector<std::int64_t>& recorded_steps,
                Workload initial_workload = {})
      : salt(value_salt), reported_workload(std::move(initial_workload)) {
    for (const std::int64_t step : recorded_steps)
      recorded_columns.push_back({"gain", step, MetricDirection::kHigherIsBetter});
    recorded_columns.push_back({"special_values", std::nullopt});
  }

  // Values have both signs and many magnitudes. The measure is often missing, 0 or infinite.
  double get_value(std::uint64_t trial, std::size_t column) const {
    const double sine = std::sin(static_cast<double>(trial * 7 + column * 3 + salt));
    if (column + 1 < recorded_columns.size()) return sine * std::exp(40 * sine * salt);
    return trial % 5 == 0 ? kNoValue : trial % 7 == 0 ? HUGE_VAL : std::round(2 * sine);
  }
  // Returns element `k` of the trial's weight array, which has 3 elements.
  float get_weight(std::uint64_t trial, int k) const {
    return static_cast<float>(trial * 10 + k + salt);
  }

  const std::vector<Column>& get_columns() const override { return recorded_columns; }
  std::int64_t get_step_count() const override { return 9; }
  Workload get_workload(const Device& /*device*/) const override { return reported_workload; }
  std::vector<Array> get_weight_arrays() const override {
    return {{"w", {0, 3}, std::vector<float>()}};
  }
  // A probe checks a GPU's kernels against the CPU. The fake only counts the calls, and throws if
  // `fails_probe` is set.
  std::string get_probe_key() const override { return reported_workload.family; }
  void probe(const Device& /*device*/, const Device& /*reference*/) const override {
    ++probe_count;
    if (fails_probe) throw MachineError("probe failed");
  }

  Records simulate(const TrialRequest& trials, const Device& device,
                   Progress& progress) const override {
    if (before_simulate) before_simulate(trials, device, progress);
    std::vector<double> values(recorded_columns.size() * trials.count);
    for (std::size_t k = 0; k < values.size(); ++k) {
      values[k] = get_value(trials.first + k % trials.count, k / trials.count);
    }
    std::vector<float> weights(3 * trials.weight_trial_count);
    for (std::size_t k = 0; k < weights.size(); ++k)
      weights[k] = get_weight(trials.first + k / 3, k % 3);
    simulated_trial_count += trials.count;
    progress.advance(static_cast<double>(get_step_count() * trials.count));
    Records records = {trials.count, values, {{"w", {trials.weight_trial_count, 3}, weights}}};
    if (device.gpu) records.values = gpu::Buffer<double>(values);
    return records;
  }

  std::vector<Records> simulate_group(std::span<const Simulator* const> variants,
                                      const TrialRequest& trials, const Device& device,
                                      Progress& progress) const override {
    for (const Simulator* variant : variants) {
      if (variant->get_workload(device).family != reported_workload.family)
        throw std::logic_error("a grouped variant belongs to another family");
    }
    grouped_variant_count += variants.size();
    return Simulator::simulate_group(variants, trials, device, progress);
  }

  int salt;  // makes the generated values differ between fakes
  Workload reported_workload;
  std::vector<Column> recorded_columns;
  bool fails_probe = false;
  std::function<void(const TrialRequest&, const Device&, Progress&)> before_simulate;
  mutable std::atomic<std::size_t> simulated_trial_count = 0;
  mutable std::atomic<std::size_t> grouped_variant_count = 0;
  mutable std::atomic<int> probe_count = 0;
};

inline Ensemble make_ensemble(const std::deque<FakeSimulator>& fakes, std::size_t baseline = 0,
                              SaveOptions save_options = {}) {
  std::vector<const Simulator*> variants;
  variants.reserve(fakes.size());
  for (const FakeSimulator& fake : fakes) variants.push_back(&fake);
  return {variants, baseline, 1, save_options};
}

// The fakes differ in their recorded steps and in their workloads.
inline std::deque<FakeSimulator> make_random_fakes(std::size_t count, std::mt19937& random) {
  std::deque<FakeSimulator> fakes;
  for (std::size_t index = 0; index < count; ++index) {
    // The steps at which this fake records its curve.
    std::vector<std::int64_t> recorded_steps = {static_cast<std::int64_t>(random() % 3), 9};
    if (random() % 2 == 0) recorded_steps.insert(recorded_steps.begin() + 1, 5);
    fakes.emplace_back(index % 9, recorded_steps,
                       Workload{1 + random() % 40, std::pow(0.1, 1 + random() % 4), 8,
                                random() % 2 == 0 ? "a" : "b"});
  }
  return fakes;
}

// Runs `trials`, and returns their tally: the accumulated statistics of the finished trials.
inline Tally run_trials(const Ensemble& ensemble, TrialRange trials,
                        std::vector<Device> devices = {Device()}) {
  Tally tally(ensemble);
  LocalRunner(ensemble, std::move(devices)).run(trials, tally, {});
  return tally;
}

// Serializes `tally` with its time set to zero, for bitwise comparison.
inline std::string encode_ignoring_time(Tally& tally) {
  tally.set_time({});
  return serialize_tally(tally);
}

}  // namespace learnsim
