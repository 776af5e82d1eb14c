// Arranges a sweep's variants in a grid, using only their names and swept values.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "host/plot/figure.h"
#include "host/results/results.h"

namespace learnsim {

// One dimension of the grid: a swept key, several keys that vary together, or the [[variant]]
// sections of the experiment file.
struct SweepDimension {
  // One of the values that the dimension takes.
  struct Level {
    double coordinate = 0;   // position on `axis`
    std::string label;       // such as "sigma = 0.1"
    std::size_t offset = 0;  // a cell's index is the sum of its levels' offsets
  };

  Axis axis;
  std::vector<Level> levels;  // sorted by coordinate
  bool is_ordered = true;     // whether adjacent levels may be joined by a line

  bool is_numeric() const { return axis.categories.empty(); }
};

struct SweepGrid {
  SweepDimension sections;           // one unlabeled level if there are no sections
  std::vector<SweepDimension> keys;  // in file order; each has at least two levels
  std::vector<const VariantResults*> cells;
};

// Returns a grid without keys unless the variants form a complete Cartesian product.
SweepGrid make_sweep_grid(const Results& results);

// The grid's keys, most suitable for an axis first: ordered before unordered, then by descending
// level count.
std::vector<const SweepDimension*> sort_keys_by_axis_priority(const SweepGrid& grid);

// The Cartesian product of the levels of all dimensions that are not in `excluded`.
std::vector<SweepDimension::Level> combine_remaining_levels(
    const SweepGrid& grid, const std::vector<const SweepDimension*>& excluded);

}  // namespace learnsim
