// Per-trial results, such as learning curves or final weights.
#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

namespace learnsim {

// A named multidimensional array in row-major order. The first axis is the trial.
struct Array {
  std::string name;
  std::vector<std::size_t> shape;
  std::variant<std::vector<double>, std::vector<float>> values;
};

}  // namespace learnsim
