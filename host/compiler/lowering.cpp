// Rewrites metrics, divergence detection and zero initialization as explicit IR instructions.
#include "host/compiler/lowering.h"

#include <cmath>
#include <set>
#include <utility>

#include "host/compiler/builder.h"

namespace learnsim::compiler {
namespace {

// Replaces `function` by the instructions that `prepend` builds, followed by its own. Each `output`
// is passed to `on_output` as (metric index, value) instead of being copied.
template <class Prepend, class OnOutput>
void rewrite_function(Program& program, Function& function, const Prepend& prepend,
                      const OnOutput& on_output) {
  const Function original = std::exchange(function, {});
  Builder builder(program, function);
  prepend(builder);
  std::vector<int> new_ids;
  for (const Instruction& instruction : original) {
    if (instruction.op == Op::kOutput) {
      on_output(builder, instruction.integer, new_ids[instruction.args[0]]);
      new_ids.push_back(-1);
    } else {
      new_ids.push_back(builder.append_copy(instruction, new_ids));
    }
  }
}

void append_output(Builder& builder, std::int64_t metric, int value) {
  builder.append({.op = Op::kOutput, .args = {value}, .integer = metric});
}

// The variables of a Kahan sum, which stays accurate over millions of steps in single precision.
struct CompensatedSum {
  int total = -1;
  int compensation = -1;

  void add(Builder& builder, int value) const {
    const int old_total = builder.load(total);
    const int term = builder.apply_function("subtract", {value, builder.load(compensation)});
    const int new_total = builder.apply_function("add", {old_total, term});
    builder.store(
        compensation,
        builder.apply_function("subtract",
                               {builder.apply_function("subtract", {new_total, old_total}), term}));
    builder.store(total, new_total);
  }
};

// Removes the outputs of `record`, and returns their values by metric.
std::vector<int> remove_outputs(Program& program) {
  std::vector<int> values(program.metrics.size());
  rewrite_function(
      program, program.record, [](Builder&) {},
      [&](Builder&, std::int64_t metric, int value) { values[metric] = value; });
  return values;
}

}  // namespace

void lower_metrics(Program& program) {
  const auto prepend_nothing = [](Builder&) {};
  std::vector<CompensatedSum> sums(program.metrics.size());
  rewrite_function(program, program.step, prepend_nothing,
                   [&](Builder& builder, std::int64_t metric, int value) {
                     const Shape& shape = program.metrics[metric].shape;
                     sums[metric] = {builder.add_variable(Type::kReal, shape, true),
                                     builder.add_variable(Type::kReal, shape, true)};
                     sums[metric].add(builder, value);
                   });

  std::vector<int> values = remove_outputs(program);
  Builder builder(program, program.record);
  const int period = builder.append({.op = Op::kTime, .type = Type::kInt});
  const int divisor = builder.cast_value(
      builder.apply_function("maximum", {period, builder.make_integer(1)}), Type::kReal);
  for (std::size_t metric = 0; metric < values.size(); ++metric) {
    if (!program.metrics[metric].is_step_metric) continue;
    values[metric] = builder.apply_function("divide", {builder.load(sums[metric].total), divisor});
    builder.store_zero(sums[metric].total);
    builder.store_zero(sums[metric].compensation);
  }
  for (std::size_t metric = 0; metric < values.size(); ++metric)
    append_output(builder, metric, values[metric]);
}

int compute_divergence_marker(Builder& builder, int value) {
  const int is_finite = builder.apply_function(
      "less", {builder.apply_function("absolute", {value}), builder.make_real(INFINITY)});
  return builder.sum_axes(
      builder.apply_function("where", {is_finite, builder.make_real(0), builder.make_real(NAN)}));
}

void add_divergence_test(Program& program) {
  const std::vector<int> values = remove_outputs(program);
  Builder init(program, program.init);
  Builder record(program, program.record);
  const int marker = record.add_variable(Type::kReal, {}, true);
  const auto test_value = [&](Builder& builder, int value) {
    builder.store(marker,
                  builder.apply_function(
                      "add", {builder.load(marker), compute_divergence_marker(builder, value)}));
  };
  for (const int value : values) test_value(record, value);
  std::set<std::int64_t> updated_variables = find_stored_variables(program.step);
  updated_variables.merge(find_stored_variables(program.record));
  for (int index = 0; index < marker; ++index) {
    if (!program.variables[index].is_tested_for_divergence) continue;
    Builder& builder = updated_variables.contains(index) ? record : init;
    test_value(builder, builder.load(index));
  }
  for (std::size_t metric = 0; metric < values.size(); ++metric)
    append_output(record, metric,
                  record.apply_function("add", {values[metric], record.load(marker)}));
}

void add_initial_stores(Program& program) {
  for (Function* function : {&program.init, &program.step, &program.record}) {
    std::set<std::int64_t> variables;
    for (std::size_t index = 0; index < program.variables.size(); ++index) {
      if (function == &program.init && program.variables[index].is_persistent)
        variables.insert(index);
    }
    for (const Instruction& instruction : *function) {
      if (instruction.op == Op::kLoad && !program.variables[instruction.integer].is_persistent)
        variables.insert(instruction.integer);
    }
    const auto store_zeros = [&](Builder& builder) {
      for (const std::int64_t variable : variables) builder.store_zero(variable);
    };
    rewrite_function(program, *function, store_zeros, append_output);
  }
}

}  // namespace learnsim::compiler
