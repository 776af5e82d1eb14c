#include "host/compiler/deferred_matrix.h"

#include <algorithm>
#include <utility>

#include "host/compiler/lowering.h"

namespace learnsim::compiler {
namespace {

// Returns a Boolean that is true only if every element of the matrix is finite.
int check_magnitude_bound(Builder& builder, const DeferredMatrix& matrix) {
  constexpr double kMaxSafeMagnitude = 1e37;  // in single precision too
  const auto multiply_norms = [&](int a, int b) {
    const auto compute_norm = [&](int variable) {
      return builder.sum_axes(builder.apply_function("absolute", {builder.load(variable)}));
    };
    return builder.apply_function("multiply", {compute_norm(a), compute_norm(b)});
  };
  const int bound = builder.apply_function("add", {multiply_norms(matrix.scale, matrix.base),
                                                   multiply_norms(matrix.left, matrix.right)});
  return builder.apply_function("less", {bound, builder.make_real(kMaxSafeMagnitude)});
}

// Updates `variable` only if the host reads it, or if the test for divergence could fail.
void update_variable_lazily(Program& program, Builder& record, const DeferredMatrix& matrix,
                            int variable) {
  const int marker = record.add_variable(Type::kReal, {}, true);
  program.variables[marker].is_tested_for_divergence = true;
  program.variables[variable].is_tested_for_divergence = false;
  const int may_diverge = record.apply_function("invert", {check_magnitude_bound(record, matrix)});
  const int is_saved = record.append({.op = Op::kIsStateSaved, .type = Type::kBool});
  constexpr std::int64_t kTypicalRecordCount = 100;
  record.append({.op = Op::kWhen,
                 .args = {record.apply_function("bitwise_or", {may_diverge, is_saved})},
                 .count = kTypicalRecordCount});
  const int value = matrix.compute_value(record);
  record.store(variable, value);
  record.store(marker, compute_divergence_marker(record, value));
  record.append({.op = Op::kEnd});
}

}  // namespace

int DeferredMatrix::compute_value(Builder& builder) const {
  const int old_value =
      builder.apply_function("multiply", {builder.load(scale), builder.load(base)});
  const int left_rows = builder.load(left);
  Shape shape = builder.get_instruction(old_value).shape;
  shape.push_back(builder.get_instruction(left_rows).shape[0]);
  return builder.apply_function(
      "add",
      {old_value, builder.sum_products(shape, left_rows, {2, 0}, builder.load(right), {2, 1})});
}

void DeferredMatrix::reset(Builder& builder, int value) const {
  builder.store(base, value);
  builder.store(scale, builder.make_real(1));
  builder.store_zero(left);
}

DeferredMatrix defer_matrix(Program& program, int variable, std::int64_t max_rank) {
  const Shape shape = program.variables[variable].shape;
  Builder init(program, program.init);
  const DeferredMatrix matrix = {init.add_variable(Type::kReal, shape, true),
                                 init.add_variable(Type::kReal, {}, true),
                                 init.add_variable(Type::kReal, {max_rank, shape[0]}, true),
                                 init.add_variable(Type::kReal, {max_rank, shape[1]}, true)};
  matrix.reset(init, init.load(variable));

  const Function original_record = std::exchange(program.record, {});
  Builder record(program, program.record);
  const auto loads_variable = [&](const Instruction& instruction) {
    return instruction.op == Op::kLoad && instruction.integer == variable;
  };
  if (std::ranges::any_of(original_record, loads_variable)) {
    record.store(variable, matrix.compute_value(record));
  } else {
    update_variable_lazily(program, record, matrix, variable);
  }
  std::vector<int> new_ids;
  for (const Instruction& instruction : original_record)
    new_ids.push_back(record.append_copy(instruction, new_ids));
  return matrix;
}

}  // namespace learnsim::compiler
