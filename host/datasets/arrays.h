// Builds datasets from named arrays, which are either in an .npz file or in memory.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "host/datasets/dataset.h"
#include "host/datasets/table.h"

namespace learnsim {

struct ArraySet {
  std::string name;
  std::vector<std::string> keys;
  std::function<RawArray(size_t index, const LoadPoll&)>
      read_array;         // called only for arrays that are needed
  bool is_table = false;  // whether the arrays are the columns of one table
};

// The keys determine each array's role: training and test splits, features and labels to be split,
// or a single matrix with a label column. Error messages contain the keys but not `arrays.name`.
Dataset load_arrays(const ArraySet& arrays, const TableOptions& options, const LoadPoll& poll);

// Splits a validated table into training and test sets by `test_fraction`, and hashes the result.
Dataset load_table(LabeledArray table, double test_fraction, const LoadPoll& poll);

}  // namespace learnsim
