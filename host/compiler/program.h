// The typed array IR of a custom model. docs/compiler.md defines its JSON form and its meaning.
#pragma once

#include <concepts>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace learnsim::compiler {

inline constexpr int kIrVersion = 1;
inline constexpr std::size_t kMaxRank = 8;
inline constexpr std::size_t kMaxInstructionCount = 20'000;  // in all functions together
inline constexpr std::int64_t kMaxStateSize = 1 << 22;       // numbers in one trial's state
inline constexpr std::int64_t kMaxArraySize = 1 << 27;       // numbers in one read-only array
inline constexpr std::int64_t kMaxMetricSize = 4096;         // numbers in all metrics together

// A site identifies the source line of a `check_index`. This one marks a check that a pass added,
// which replaces an index that is out of range by 0 and reports no error.
inline constexpr std::int64_t kUnreportedSite = -1;

enum class Type { kReal, kInt, kBool };
using Shape = std::vector<std::int64_t>;

std::int64_t count_elements(const Shape& shape);

enum class Op {
  kConstant,
  kParameter,
  kArray,
  kTime,
  kIota,
  kDraw,
  kLoad,
  kStore,
  kOutput,
  kWhen,
  kLoop,
  kEnd,
  kReshape,
  kIndex,
  kScatter,
  kCheckIndex,
  kReduce,
  kElementwise,
  // Whether the launch ends at this record, and saves the state. Only a pass adds it.
  kIsStateSaved,
};

// Whether an instruction with this op yields a value.
bool has_value(Op op);

// The index along one axis of an indexed value, as a function of the loop indices i.
struct AxisIndex {
  std::int64_t offset = 0;
  Shape steps = {};  // the index is offset + Σ steps[k] × i[k]
  int arg = -1;      // if not negative, the index is the value of args[arg] instead

  auto operator<=>(const AxisIndex&) const = default;
};

struct Instruction {
  Op op = Op::kConstant;
  Type type = Type::kReal;
  Shape shape = {};
  std::vector<int> args = {};
  // The elementwise function, the binary function of a reduction, or the distribution of a draw.
  // It refers to a string literal, never to text from the IR.
  std::string_view function = {};
  // The IR's `index`, `stream` or `site`, or the value of an integer or Boolean constant.
  std::int64_t integer = 0;
  std::int64_t count = 0;  // for a `when` that a pass added, the mean number of calls for each run
  double real = 0;
  std::vector<AxisIndex> axes = {};
  bool accumulate = false;
};

using Function = std::vector<Instruction>;

// Returns, for each instruction, whether it is part of a `when` or a `loop` block.
template <std::derived_from<Instruction> T>
std::vector<bool> find_nested_instructions(const std::vector<T>& instructions) {
  std::vector<bool> is_nested;
  for (int depth = 0; const Instruction& instruction : instructions) {
    depth += instruction.op == Op::kWhen || instruction.op == Op::kLoop;
    is_nested.push_back(depth > 0);
    depth -= instruction.op == Op::kEnd;
  }
  return is_nested;
}

std::set<std::int64_t> find_stored_variables(const Function& function);

// A variable, a read-only array or a metric.
struct Declaration {
  std::string name;
  Type type = Type::kReal;
  Shape shape = {};
  bool is_step_metric = false;  // whether `step`, rather than `record`, outputs this metric
  bool is_persistent = false;   // whether this variable keeps its value between function calls
  bool is_tested_for_divergence = false;
};

struct Program {
  int parameter_count = 0;
  std::vector<Declaration> arrays;
  std::vector<Declaration> variables;
  std::vector<Declaration> metrics;
  Function init;
  Function step;
  Function record;
};

// The number of values in the record at `step`. The record at step 0 omits the metrics of `step`.
std::int64_t count_record_columns(const Program& program, std::int64_t step);

// Parses and validates the JSON form. Throws InputError if it is invalid or exceeds a limit.
Program read_program(std::string_view json_text);

}  // namespace learnsim::compiler
