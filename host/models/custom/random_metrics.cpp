// A dataflow analysis that finds the metrics that depend on a draw (a random number).
#include "host/models/custom/random_metrics.h"

#include <algorithm>

namespace learnsim {
namespace {

// Marks the variables and metrics to which `function` writes a random value.
void propagate_randomness(const compiler::Function& function, std::vector<bool>& variables,
                          std::vector<bool>& metrics) {
  using enum compiler::Op;
  std::vector<bool> values;
  std::vector<bool> blocks = {false};  // whether each enclosing block runs in only some trials
  for (const compiler::Instruction& instruction : function) {
    const bool is_random =
        blocks.back() || instruction.op == kDraw ||
        (instruction.op == kLoad && variables[instruction.integer]) ||
        std::ranges::any_of(instruction.args, [&](int arg) -> bool { return values[arg]; });
    values.push_back(is_random);
    if (instruction.op == kWhen || instruction.op == kLoop) blocks.push_back(is_random);
    if (instruction.op == kEnd) blocks.pop_back();
    if (instruction.op == kStore && is_random) variables[instruction.integer] = true;
    if (instruction.op == kOutput && is_random) metrics[instruction.integer] = true;
  }
}

}  // namespace

std::vector<bool> find_random_metrics(const compiler::Program& program) {
  std::vector<bool> variables(program.variables.size());
  std::vector<bool> metrics(program.metrics.size());
  std::vector<bool> previous_variables;
  do {
    previous_variables = variables;
    for (const compiler::Function* function : {&program.init, &program.step, &program.record})
      propagate_randomness(*function, variables, metrics);
  } while (variables != previous_variables);
  return metrics;
}

}  // namespace learnsim
