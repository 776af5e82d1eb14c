#include "host/study/selftest.h"

#include <fmt/format.h>

#include <cmath>
#include <random>
#include <ranges>
#include <vector>

#include "host/base/errors.h"
#include "host/study/model_registry.h"

namespace learnsim {
namespace {

DatasetCache make_synthetic_data() {
  constexpr int kImageSize = 28;
  constexpr int kClassCount = 10;
  std::minstd_rand generator(1);
  const auto make_images = [&](std::size_t image_count) {
    DatasetSplit images = {
        image_count, std::vector<std::uint8_t>(image_count * kImageSize * kImageSize), {}};
    for (std::uint8_t& pixel : images.pixels)
      pixel = generator() % 100 < 19 ? 1 + generator() % 255 : 0;
    for (std::size_t index = 0; index < image_count; ++index)
      images.labels.push_back(index % kClassCount);
    return images;
  };
  Dataset dataset = {"synthetic",      {}, kImageSize, kImageSize, make_images(1000),
                     make_images(100), {}, {}};
  dataset.classes.assign(dataset.test.labels.begin(), dataset.test.labels.begin() + kClassCount);
  DatasetCache dataset_cache;
  dataset_cache.add_dataset(dataset);

  dataset.name = "synthetic-targets";
  dataset.classes = {0};
  dataset.target_count = 3;
  for (DatasetSplit* split : {&dataset.train, &dataset.test}) {
    split->labels.assign(split->example_count, 0);
    split->targets.resize(split->example_count * dataset.target_count);
    for (double& target : split->targets) target = static_cast<double>(generator() % 100);
  }
  dataset_cache.add_dataset(std::move(dataset));
  return dataset_cache;
}

void probe_variants(const Study& study, const Device& device, const Device& reference) {
  for (std::size_t variant = 0; variant < study.get_ensemble().size(); ++variant) {
    study.get_model(variant).probe(device, reference);
  }
}

void compare_metrics(const Study& study, std::string_view metric_prefix, const Device& device,
                     const Device& reference) {
  for (std::size_t variant = 0; variant < study.get_ensemble().size(); ++variant) {
    const Model& model = study.get_model(variant);
    Progress progress;
    const TrialRequest trials = {.count = 2};
    const std::vector<double> actual = model.simulate(trials, device, progress).download();
    const std::vector<double> expected = model.simulate(trials, reference, progress).download();
    for (std::size_t index = 0; index < actual.size(); ++index) {
      const std::string& metric = model.get_columns()[index / trials.count].metric;
      if (!metric.starts_with(metric_prefix)) continue;
      if (std::abs(actual[index] - expected[index]) <= 1e-2 * expected[index]) continue;
      throw MachineError(fmt::format("{} is {}, but the reference value is {} on {}", metric,
                                     actual[index], expected[index], reference.get_name()));
    }
  }
}

void check_theory(const Study& study, const Device& device) {
  for (const VariantResults& variant : study.run(device).variants) {
    if (variant.verdict.outcome == VerdictOutcome::kAgrees) continue;
    throw MachineError(fmt::format("{}: {}", variant.name, variant.verdict.reason));
  }
}

}  // namespace

Study make_synthetic_study(const std::string& toml) {
  static const DatasetCache dataset_cache = make_synthetic_data();
  return Study(parse_experiment(toml, "built-in experiment", {}, get_schemas()), dataset_cache);
}

std::vector<std::string> run_selftest(const Device& device) {
  if (device.gpu) gpu::select_device(*device.gpu);
  // The scalar CPU code is the reference. When it is the device under test, the reference is the
  // best supported instruction set.
  const bool is_scalar = !device.gpu && device.isa == Isa::kScalar;
  const Device reference = {is_scalar ? get_supported_isas().front() : Isa::kScalar};
  std::vector<SelftestExperiments> experiments_by_model;
  std::vector<std::string> skip_notes;
  for (const auto& [type, schema] : std::views::zip(list_model_types(), get_schemas())) {
    const std::string& reason =
        experiments_by_model.emplace_back(type->make_selftest_experiments(device)).skip_reason;
    if (!reason.empty())
      skip_notes.push_back(fmt::format("the {} model was not tested ({})", schema.model, reason));
  }
  // The probes, which check the device's kernels against the CPU reference, run first, because
  // their errors identify a faulty kernel most precisely.
  for (const SelftestExperiments& experiments : experiments_by_model) {
    if (experiments.probe_toml.empty()) continue;
    probe_variants(make_synthetic_study(experiments.probe_toml), device, reference);
  }
  for (const SelftestExperiments& experiments : experiments_by_model) {
    if (experiments.comparison_toml.empty()) continue;
    compare_metrics(make_synthetic_study(experiments.comparison_toml),
                    experiments.comparison_metric_prefix, device, reference);
  }
  for (const SelftestExperiments& experiments : experiments_by_model) {
    if (experiments.theory_toml.empty()) continue;
    check_theory(make_synthetic_study(experiments.theory_toml), device);
  }
  return skip_notes;
}

}  // namespace learnsim
