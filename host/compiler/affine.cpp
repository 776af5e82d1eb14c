// Arithmetic on array indices that are affine functions of loop counters.
#include "host/compiler/affine.h"

namespace learnsim::compiler {

void Affine::add_multiple(const Affine& other, std::int64_t factor) {
  offset += other.offset * factor;
  for (const auto& [symbol, coefficient] : other.coefficients) {
    coefficients[symbol] += coefficient * factor;
    if (coefficients[symbol] == 0) coefficients.erase(symbol);
  }
}

std::int64_t Affine::get_coefficient(int symbol) const {
  const auto entry = coefficients.find(symbol);
  return entry == coefficients.end() ? 0 : entry->second;
}

Index make_loop_index(const Shape& shape) {
  Index index;
  for (int axis = 0; const std::int64_t extent : shape) {
    index.push_back(extent > 1 ? make_symbol(axis) : Affine());
    ++axis;
  }
  return index;
}

Affine flatten_index(const Index& index, const Shape& shape) {
  Affine position;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    position.add_multiple(index[axis], stride);
  }
  return position;
}

Index map_index(const Instruction& instruction, const Index& loop_index,
                const std::function<Affine(int)>& evaluate_arg) {
  Index index;
  for (const AxisIndex& axis : instruction.axes) {
    Affine value = axis.arg < 0 ? Affine{axis.offset} : evaluate_arg(instruction.args[axis.arg]);
    for (std::size_t k = 0; k < axis.steps.size(); ++k) {
      value.add_multiple(loop_index[k], axis.steps[k]);
    }
    index.push_back(std::move(value));
  }
  return index;
}

}  // namespace learnsim::compiler
