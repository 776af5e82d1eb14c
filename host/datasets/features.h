// Validates arrays of features, and stores them as bytes if the conversion is lossless.
#pragma once

#include <array>

#include "host/datasets/dataset.h"
#include "host/datasets/raw_array.h"

namespace learnsim {

// Throws InputError unless the array has a row of finite numbers for each example, within the size
// limits kMaxImagePixels and kMaxDataFileBytes.
void validate_features(const RawArray& array, const LoadPoll& poll);

// Sets the dataset's shape, and each split's example count and features, from validated arrays of
// the training and test splits.
void store_features(std::array<RawArray, 2> arrays, Dataset& dataset, const LoadPoll& poll);

}  // namespace learnsim
