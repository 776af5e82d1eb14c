// A single table of examples: which column is the label, and which rows are the test split.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/labels.h"
#include "host/datasets/raw_array.h"

namespace learnsim {

struct LabeledArray {
  RawArray features;  // with a row for each example
  LabelColumn labels;
};

struct ColumnRoles {
  size_t target = 0;                  // the index of the label column
  std::vector<size_t> features = {};  // all other column indices, except row identifiers
};

// `target_column` is one of `names`, a zero-based index (negative to count from the end), or empty
// for the default. Error messages begin with `origin`.
ColumnRoles assign_column_roles(std::span<const std::string> names, std::string_view target_column,
                                std::string_view origin);

// Returns the training and test splits. The test split takes `test_fraction` of each class's rows,
// evenly spaced. That count is rounded so that a class with at least two rows has at least one in
// each split.
std::array<LabeledArray, 2> split_table(const LabeledArray& table, double test_fraction,
                                        const LoadPoll& poll);

}  // namespace learnsim
