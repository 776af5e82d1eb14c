// The steps that every data source shares, from raw arrays to a validated Dataset.
#pragma once

#include <array>

#include "host/datasets/dataset.h"
#include "host/datasets/table.h"

namespace learnsim {

// Validates the features, and reads a label for each of their rows.
LabeledArray attach_labels(RawArray features, const RawArray& labels, TargetKind kind,
                           const LoadPoll& poll);

// `splits` holds the training and the test split. The caller sets the dataset's name, path and
// hashes.
Dataset assemble_dataset(std::array<LabeledArray, 2> splits, const LoadPoll& poll);

// Sets dataset.hashes, under the names x_train, y_train, x_test and y_test. Features that are
// stored as bytes, and numeric labels, get the hashes that they would have as IDX files, whatever
// their source.
void hash_dataset(Dataset& dataset, const LoadPoll& poll);

}  // namespace learnsim
