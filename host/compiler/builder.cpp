// Appends IR instructions to a function. An int names a value by its instruction's index.
#include "host/compiler/builder.h"

#include <utility>

#include "host/compiler/functions.h"

namespace learnsim::compiler {

int Builder::append(Instruction instruction) {
  function_.push_back(std::move(instruction));
  return static_cast<int>(function_.size()) - 1;
}

int Builder::append_copy(Instruction instruction, const std::vector<int>& new_ids) {
  for (int& arg : instruction.args) arg = new_ids[arg];
  return append(std::move(instruction));
}

int Builder::make_real(double value) { return append({.real = value}); }

int Builder::make_integer(std::int64_t value) {
  return append({.type = Type::kInt, .integer = value});
}

int Builder::apply_function(std::string_view function, std::vector<int> args) {
  Instruction result = {
      Op::kElementwise, get_instruction(args.back()).type, {}, std::move(args), function};
  for (const int arg : result.args) {
    if (!get_instruction(arg).shape.empty()) result.shape = get_instruction(arg).shape;
  }
  const ElementwiseFunction* definition = find_elementwise_function(function);
  if (definition != nullptr && definition->is_comparison) result.type = Type::kBool;
  return append(std::move(result));
}

int Builder::cast_value(int value, Type type) {
  return append({Op::kElementwise, type, get_instruction(value).shape, {value}, "cast"});
}

int Builder::sum_axes(int value, std::size_t kept_axis_count) {
  Shape shape = get_instruction(value).shape;
  if (shape.size() == kept_axis_count) return value;
  shape.resize(kept_axis_count);
  return append({Op::kReduce, get_instruction(value).type, shape, {value}, "add"});
}

int Builder::broadcast(int value, const Shape& shape, const std::vector<int>& target_axes) {
  Instruction view = {Op::kIndex, get_instruction(value).type, shape, {value}};
  for (const int axis : target_axes) {
    view.axes.push_back({0, Shape(shape.size())});
    view.axes.back().steps[axis] = 1;
  }
  return append(std::move(view));
}

int Builder::sum_products(const Shape& shape, int left, const std::vector<int>& left_axes,
                          int right, const std::vector<int>& right_axes) {
  return sum_axes(apply_function("multiply", {broadcast(left, shape, left_axes),
                                              broadcast(right, shape, right_axes)}),
                  shape.size() - 1);
}

int Builder::mark_in_range(int matrix, int row) {
  return append({.op = Op::kCheckIndex,
                 .type = Type::kInt,
                 .args = {row},
                 .integer = kUnreportedSite,
                 .count = get_instruction(matrix).shape[0]});
}

int Builder::get_row(int matrix, int row) {
  const int index = mark_in_range(matrix, row);
  return append({.op = Op::kIndex,
                 .type = get_instruction(matrix).type,
                 .shape = {get_instruction(matrix).shape[1]},
                 .args = {matrix, index},
                 .axes = {{.arg = 1}, {0, {1}}}});
}

int Builder::set_row(int matrix, int row, int vector) {
  const int index = mark_in_range(matrix, row);
  return append({.op = Op::kScatter,
                 .type = get_instruction(matrix).type,
                 .shape = get_instruction(matrix).shape,
                 .args = {matrix, vector, index},
                 .axes = {{.arg = 2}, {0, {1}}}});
}

int Builder::add_variable(Type type, Shape shape, bool is_persistent) {
  program_.variables.push_back(
      {.name = {}, .type = type, .shape = std::move(shape), .is_persistent = is_persistent});
  return static_cast<int>(program_.variables.size()) - 1;
}

int Builder::load(int variable) {
  const Declaration& declaration = program_.variables[variable];
  return append(
      {.op = Op::kLoad, .type = declaration.type, .shape = declaration.shape, .integer = variable});
}

void Builder::store(int variable, int value) {
  append({.op = Op::kStore, .args = {value}, .integer = variable});
}

void Builder::store_zero(int variable) {
  const Declaration& declaration = program_.variables[variable];
  store(variable, broadcast(append({.type = declaration.type}), declaration.shape));
}

}  // namespace learnsim::compiler
