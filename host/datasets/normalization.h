// Fits the map from stored features to a network's inputs, (feature − offset) / scale.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "host/datasets/dataset.h"

namespace learnsim {

enum class NormalizationMethod { kMax, kStandardize, kNone };
inline constexpr std::array<std::string_view, 3> kNormalizationNames = {"max", "standardize",
                                                                        "none"};

// Each vector holds either one value for all features, or one value per feature.
struct Normalization {
  std::vector<double> offsets = {0};
  std::vector<double> scales = {1};

  auto operator<=>(const Normalization&) const = default;
};

// `rows` are the indices of the training examples to fit on.
NormalizationMethod choose_normalization(const Dataset& dataset, std::span<const uint32_t> rows,
                                         const LoadPoll& poll);
Normalization fit_normalization(const Dataset& dataset, NormalizationMethod method,
                                std::span<const uint32_t> rows, const LoadPoll& poll);

// Returns the split's normalized inputs, as [example][feature]. Increases `max_magnitude`, if
// necessary, to their largest absolute value.
std::vector<float> apply_normalization(const Dataset& dataset, const DatasetSplit& split,
                                       const Normalization& normalization, float& max_magnitude,
                                       const LoadPoll& poll);

}  // namespace learnsim
