#include "host/datasets/normalization.h"

#include <algorithm>
#include <cmath>

namespace learnsim {
namespace {

size_t get_feature_count(const Dataset& dataset) {
  return static_cast<size_t>(dataset.row_count) * dataset.column_count;
}

// Calls visit(index, features) for each example of the split, until it returns false.
bool for_each_example(const Dataset& dataset, const DatasetSplit& split, const LoadPoll& poll,
                      const auto& visit) {
  const size_t width = get_feature_count(dataset);
  const RawArray bytes = {"", kByteType, {split.example_count, width}, false, {}, split.pixels};
  return for_each_row_block(dataset.is_real_valued() ? split.values : bytes, poll,
                            [&](size_t row, std::span<const double> values) {
                              for (size_t start = 0; start < values.size(); start += width) {
                                if (!visit(row++, values.subspan(start, width))) return false;
                              }
                              return true;
                            });
}

// Calls visit(features) for the training examples whose indices are in `rows`, in storage order,
// until it returns false.
bool for_each_selected_example(const Dataset& dataset, std::span<const uint32_t> rows,
                               const LoadPoll& poll, const auto& visit) {
  std::vector<bool> selected(dataset.train.example_count);
  for (const uint32_t row : rows) selected[row] = true;
  return for_each_example(dataset, dataset.train, poll,
                          [&](size_t row, std::span<const double> features) {
                            return !selected[row] || visit(features);
                          });
}

double find_max_magnitude(const Dataset& dataset, std::span<const uint32_t> rows,
                          const LoadPoll& poll) {
  double max_value = 0;
  for_each_selected_example(dataset, rows, poll, [&](std::span<const double> features) {
    for (const double value : features) max_value = std::max(max_value, std::abs(value));
    return dataset.is_real_valued() || max_value < UINT8_MAX;
  });
  return max_value;
}

// Whether dividing by the largest value would leave most features of a table near 0. The pixels of
// an image share one unit, so images are not examined.
bool has_unequal_scales(const Dataset& dataset, std::span<const uint32_t> rows,
                        const LoadPoll& poll) {
  constexpr size_t kMinImagePixels = 64;
  constexpr double kMaxScaleRatio = 8;
  std::vector<double> maxima(get_feature_count(dataset));
  if (dataset.row_count > 1 && maxima.size() >= kMinImagePixels) return false;
  for_each_selected_example(dataset, rows, poll, [&](std::span<const double> features) {
    std::ranges::transform(maxima, features, maxima.begin(), std::ranges::max);
    return true;
  });
  std::erase(maxima, 0.0);
  std::ranges::sort(maxima);
  return !maxima.empty() && maxima[(maxima.size() - 1) / 2] * kMaxScaleRatio < maxima.back();
}

// Uses Welford's algorithm, in which a constant feature has a variance of exactly 0.
Normalization fit_standardization(const Dataset& dataset, std::span<const uint32_t> rows,
                                  const LoadPoll& poll) {
  std::vector<double> means(get_feature_count(dataset));
  std::vector<double> squared_deviation_sums(means.size());
  double count = 0;
  for_each_selected_example(dataset, rows, poll, [&](std::span<const double> features) {
    const double weight = 1 / ++count;
    for (size_t index = 0; index < features.size(); ++index) {
      const double deviation = features[index] - means[index];
      means[index] += deviation * weight;
      squared_deviation_sums[index] += deviation * (features[index] - means[index]);
    }
    return true;
  });
  // Converts each sum to a standard deviation in place. A constant feature gets a scale of 1.
  for (double& sum : squared_deviation_sums) sum = sum > 0 ? std::sqrt(sum / count) : 1;
  return {means, squared_deviation_sums};
}

}  // namespace

NormalizationMethod choose_normalization(const Dataset& dataset, std::span<const uint32_t> rows,
                                         const LoadPoll& poll) {
  const auto test_all_features = [&](const auto& predicate) {
    return for_each_selected_example(dataset, rows, poll, [&](std::span<const double> features) {
      return std::ranges::all_of(features, predicate);
    });
  };
  const bool is_bounded =
      !dataset.is_real_valued() || test_all_features([](double x) { return x >= 0 && x <= 1; }) ||
      test_all_features([](double x) { return x >= 0 && x <= UINT8_MAX && x == std::floor(x); });
  return is_bounded && !has_unequal_scales(dataset, rows, poll) ? NormalizationMethod::kMax
                                                                : NormalizationMethod::kStandardize;
}

Normalization fit_normalization(const Dataset& dataset, NormalizationMethod method,
                                std::span<const uint32_t> rows, const LoadPoll& poll) {
  if (method == NormalizationMethod::kStandardize) return fit_standardization(dataset, rows, poll);
  if (method == NormalizationMethod::kNone) return {{0}, {static_cast<double>(dataset.byte_scale)}};
  const double max_value = find_max_magnitude(dataset, rows, poll);
  return {{0}, {max_value > 0 ? max_value : 1}};
}

std::vector<float> apply_normalization(const Dataset& dataset, const DatasetSplit& split,
                                       const Normalization& normalization, float& max_magnitude,
                                       const LoadPoll& poll) {
  const size_t width = get_feature_count(dataset);
  Normalization expanded = normalization;
  expanded.offsets.resize(width, normalization.offsets.front());
  expanded.scales.resize(width, normalization.scales.front());
  check_available_memory(split.example_count * width * sizeof(float), dataset.name);
  std::vector<float> inputs;
  inputs.reserve(split.example_count * width);
  for_each_example(dataset, split, poll, [&](size_t row, std::span<const double> features) {
    inputs.resize((row + 1) * width);
    for (size_t index = 0; index < width; ++index) {
      inputs[row * width + index] =
          static_cast<float>((features[index] - expanded.offsets[index]) / expanded.scales[index]);
    }
    for (const float input : std::span(inputs).last(width))
      max_magnitude = std::max(max_magnitude, std::abs(input));
    return true;
  });
  return inputs;
}

}  // namespace learnsim
