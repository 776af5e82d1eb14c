// Array indices as affine functions of loop counters and other integer symbols.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "host/compiler/program.h"

namespace learnsim::compiler {

// offset + Σ coefficient × symbol.
struct Affine {
  std::int64_t offset = 0;
  std::map<int, std::int64_t> coefficients = {};  // by symbol; none is 0

  void add_multiple(const Affine& other, std::int64_t factor);
  std::int64_t get_coefficient(int symbol) const;
  auto operator<=>(const Affine&) const = default;
};

using Index = std::vector<Affine>;  // one entry for each axis

inline Affine make_symbol(int symbol) { return {0, {{symbol, 1}}}; }

// Returns the index whose axis k is symbol k, or 0 if that axis has one element.
Index make_loop_index(const Shape& shape);

// Returns the row-major position of `index` in an array of this shape.
Affine flatten_index(const Index& index, const Shape& shape);

// Applies the `axes` of an `index` or `scatter` instruction to `loop_index`. `evaluate_arg` returns
// the value of an argument that is an index, given its instruction.
Index map_index(const Instruction& instruction, const Index& loop_index,
                const std::function<Affine(int)>& evaluate_arg);

}  // namespace learnsim::compiler
