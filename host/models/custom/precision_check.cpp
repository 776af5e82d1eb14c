// Selects some single-precision variants, and compares short runs of them with double precision.
#include "host/models/custom/precision_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "host/results/variant_selection.h"

namespace learnsim {
namespace {

constexpr std::size_t kSpacedVariantCount = 8;
constexpr std::size_t kMaxCheckedVariantCount = 40;

// Maps the name of each numeric parameter to its magnitude in each of the variants `indices`.
std::map<std::string, std::vector<double>> tabulate_magnitudes(
    const Experiment& experiment, std::span<const std::size_t> indices) {
  std::map<std::string, std::vector<double>> magnitudes;
  for (const std::size_t index : indices) {
    for (const auto& [key, value] : experiment.variants[index].settings.get_resolved_values()) {
      const std::optional<double> number = to_number(value);
      if (!number || !key.starts_with(kParameterPrefix)) continue;
      // Rounding matters most for the smallest value that is not 0.
      magnitudes[key].push_back(*number == 0 ? HUGE_VAL : std::abs(*number));
    }
  }
  return magnitudes;
}

// Returns evenly spaced variants, and the first and last of those in which a parameter is smallest
// or largest. These include the corners of a sweep of two parameters.
std::set<std::size_t> select_checked_variants(const Experiment& experiment,
                                              std::span<const std::size_t> indices) {
  std::set<std::size_t> selected;
  for (const std::size_t position :
       select_evenly_spaced_indices(indices.size(), kSpacedVariantCount))
    selected.insert(indices[position]);
  for (const auto& [key, magnitudes] : tabulate_magnitudes(experiment, indices)) {
    const auto get_finite = [](double value) { return std::isinf(value) ? 0 : value; };
    for (const double extreme :
         {std::ranges::min(magnitudes), std::ranges::max(magnitudes, {}, get_finite)}) {
      if (selected.size() + 2 > kMaxCheckedVariantCount) return selected;
      for (const auto match : {std::ranges::find(magnitudes, extreme),
                               std::ranges::find_last(magnitudes, extreme).begin()})
        selected.insert(indices[match - magnitudes.begin()]);
    }
  }
  return selected;
}

}  // namespace

void check_single_precision(const Experiment& experiment,
                            std::span<const CustomSetup* const> setups, int thread_count,
                            const Poll& poll) {
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < setups.size(); ++index) {
    if (!setups[index]->double_precision) indices.push_back(index);
  }
  if (indices.empty()) return;
  indices.assign_range(select_checked_variants(experiment, indices));

  const Device device = choose_device("cpu", 1);
  const std::size_t worker_count = std::clamp<std::size_t>(thread_count, 1, indices.size());
  std::vector<std::string> differences(indices.size());
  Progress progress;
  const auto compare_variants = [&](std::size_t worker) {
    for (std::size_t position = worker; position < indices.size(); position += worker_count)
      differences[position] =
          compare_custom_precisions(*setups[indices[position]], device, progress);
  };
  run_workers(worker_count, progress, compare_variants, poll);
  for (std::size_t position = 0; position < indices.size(); ++position) {
    if (differences[position].empty()) continue;
    experiment.variants[indices[position]].settings.throw_key_error(
        "precision",
        fmt::format("\"single\" changes this model's results: {}. A difference of nearly equal "
                    "numbers may have cancelled; use \"double\", or rewrite that expression",
                    differences[position]));
  }
}

}  // namespace learnsim
