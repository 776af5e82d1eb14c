// Appends instructions to a function, for the passes that rewrite a program.
#pragma once

#include <string_view>
#include <vector>

#include "host/compiler/program.h"

namespace learnsim::compiler {

// Each function that returns an int returns the index of the instruction that yields the result.
class Builder {
 public:
  Builder(Program& program, Function& function) : program_(program), function_(function) {}

  const Instruction& get_instruction(int id) const { return function_[id]; }
  int append(Instruction instruction);
  // Appends `instruction` of another function, whose values have the indices `new_ids` in this one.
  int append_copy(Instruction instruction, const std::vector<int>& new_ids);

  int make_real(double value);
  int make_integer(std::int64_t value);
  // An elementwise function. The result has the shape of any operand that is not a scalar.
  int apply_function(std::string_view function, std::vector<int> args);
  int cast_value(int value, Type type);
  // Reduces all axes but the first `kept_axis_count`.
  int sum_axes(int value, std::size_t kept_axis_count = 0);
  // Broadcasts `value` to `shape`. Axis k of `value` becomes axis target_axes[k].
  int broadcast(int value, const Shape& shape, const std::vector<int>& target_axes = {});

  // Broadcasts both values to `shape`, and sums their product along its last axis.
  int sum_products(const Shape& shape, int left, const std::vector<int>& left_axes, int right,
                   const std::vector<int>& right_axes);
  // `row` is an integer scalar that is known to be in range.
  int get_row(int matrix, int row);
  int set_row(int matrix, int row, int vector);

  // Adds a variable that is not part of the model's state, and returns its index. One that
  // `is_persistent` keeps its value from one function call to the next.
  int add_variable(Type type, Shape shape, bool is_persistent);
  int load(int variable);
  void store(int variable, int value);
  void store_zero(int variable);

 private:
  int mark_in_range(int matrix, int row);

  Program& program_;
  Function& function_;
};

}  // namespace learnsim::compiler
