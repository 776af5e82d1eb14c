// Checks the types, shapes, indices and size limits of an IR program. A stream identifies a
// sequence of random numbers. A site is the source line of an index check.
#include "host/compiler/validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "host/base/errors.h"
#include "host/compiler/functions.h"

namespace learnsim::compiler {
namespace {

// A matrix product is a sum over an array that is never stored, so it may be this large.
constexpr double kMaxIterationCount = 0x1p34;
constexpr double kMaxExtent = 0x1p30;
constexpr std::size_t kMaxBlockDepth = 16;
constexpr std::int64_t kMinStream = std::int64_t{1} << 31;
constexpr std::int64_t kMaxSite = 1 << 20;

void require_within_limit(double count, double limit, std::string_view subject) {
  if (count <= limit) return;
  throw InputError(fmt::format("{} has {:.0f} numbers, and the limit is {:.0f}; use smaller sizes",
                               subject, count, limit));
}

// Returns the number of elements, which may exceed the range of an integer.
double validate_shape(const Shape& shape) {
  require_valid(shape.size() <= kMaxRank, "a shape has too many axes");
  double count = 1;
  for (const std::int64_t extent : shape) {
    require_valid(extent > 0, "an extent is not positive");
    require_within_limit(extent, kMaxExtent, "an axis");
    count *= extent;
  }
  return count;
}

class FunctionValidator {
 public:
  FunctionValidator(const Program& program, const Function& function,
                    std::set<std::int64_t>& streams, std::set<std::int64_t>& outputs)
      : program_(program), function_(function), streams_(streams), outputs_(outputs) {}

  void validate() {
    for (const Instruction& instruction : function_) {
      for (const int arg : instruction.args) {
        require_valid(arg >= 0 && std::cmp_less(arg, is_visible_.size()) && is_visible_[arg],
                      "an argument is not a visible value");
      }
      require_within_limit(validate_shape(instruction.shape), kMaxIterationCount, "an operation");
      try {
        validate_instruction(instruction);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{} (instruction {} of {})", error.what(), is_visible_.size(),
                                     &function_ == &program_.init   ? "init"
                                     : &function_ == &program_.step ? "step"
                                                                    : "record"));
      }
      is_visible_.push_back(has_value(instruction.op));
    }
    require_valid(open_blocks_.empty(), "a block has no end");
  }

 private:
  const Instruction& get_arg(const Instruction& instruction, std::size_t index) const {
    require_valid(index < instruction.args.size(), "an argument is missing");
    return function_[instruction.args[index]];
  }

  static const Declaration& get_declaration(const std::vector<Declaration>& declarations,
                                            const Instruction& instruction) {
    require_valid(instruction.integer >= 0 && instruction.integer < std::ssize(declarations),
                  "an index is out of range");
    return declarations[instruction.integer];
  }

  static void require_type(const Instruction& value, Type type, const Shape& shape) {
    require_valid(value.type == type && value.shape == shape, "a type or a shape is wrong");
  }

  static void require_arg_count(const Instruction& instruction, std::size_t count) {
    require_valid(instruction.args.size() == count, "the number of arguments is wrong");
  }

  void validate_instruction(const Instruction& instruction) {
    switch (instruction.op) {
      case Op::kStore:
      case Op::kOutput:
        return validate_effect(instruction);
      case Op::kWhen:
      case Op::kLoop:
      case Op::kEnd:
        return validate_control(instruction);
      case Op::kElementwise:
        return validate_elementwise(instruction);
      case Op::kIndex:
        require_valid(instruction.type == get_arg(instruction, 0).type, "a type is wrong");
        return validate_axes(instruction, instruction.shape, 1);
      case Op::kScatter:
        require_type(get_arg(instruction, 0), instruction.type, instruction.shape);
        require_valid(!instruction.shape.empty(), "a scatter has a scalar base");
        require_valid(get_arg(instruction, 1).type == instruction.type &&
                          !(instruction.accumulate && instruction.type == Type::kBool),
                      "a type is wrong");
        require_within_limit(validate_shape(get_arg(instruction, 1).shape), kMaxExtent,
                             "an assignment");
        return validate_axes(instruction, get_arg(instruction, 1).shape, 2);
      case Op::kReshape:
      case Op::kCheckIndex:
      case Op::kReduce:
        return validate_unary(instruction);
      default:
        return validate_leaf(instruction);
    }
  }

  void validate_leaf(const Instruction& leaf) {
    require_arg_count(leaf, 0);
    if (leaf.op == Op::kConstant) {
      require_type(leaf, leaf.type, {});
    } else if (leaf.op == Op::kParameter) {
      require_type(leaf, Type::kReal, {});
      require_valid(leaf.integer >= 0 && leaf.integer < program_.parameter_count,
                    "an index is out of range");
    } else if (leaf.op == Op::kTime) {
      require_type(leaf, Type::kInt, {});
      require_valid(&function_ == &program_.step, "time is used outside step");
    } else if (leaf.op == Op::kIota) {
      require_valid(leaf.type == Type::kInt && leaf.shape.size() == 1, "an iota is not a vector");
    } else if (leaf.op == Op::kDraw) {
      require_type(leaf, leaf.function == "bits" ? Type::kInt : Type::kReal, leaf.shape);
      require_valid(&function_ != &program_.record &&
                        std::ranges::none_of(open_blocks_,
                                             [&](int id) { return function_[id].op == Op::kLoop; }),
                    "a draw is in record or in a loop");
      require_valid(leaf.integer >= kMinStream && leaf.integer < 2 * kMinStream &&
                        streams_.insert(leaf.integer).second,
                    "a stream is out of range or is repeated");
    } else {
      const Declaration& source =
          get_declaration(leaf.op == Op::kArray ? program_.arrays : program_.variables, leaf);
      require_type(leaf, source.type, source.shape);
    }
  }

  void validate_effect(const Instruction& effect) {
    require_arg_count(effect, 1);
    const bool is_store = effect.op == Op::kStore;
    const Declaration& target =
        get_declaration(is_store ? program_.variables : program_.metrics, effect);
    require_type(get_arg(effect, 0), target.type, target.shape);
    if (is_store) {
      require_valid(&function_ != &program_.record || target.name.empty(), "record stores state");
    } else {
      require_valid(&function_ != &program_.init && open_blocks_.empty() &&
                        outputs_.insert(effect.integer).second,
                    "an output is repeated, or is in init or in a block");
    }
  }

  void validate_control(const Instruction& control) {
    require_arg_count(control, control.op == Op::kWhen ? 1 : 0);
    if (control.op == Op::kEnd) {
      require_valid(!open_blocks_.empty(), "an end has no block");
      std::fill(is_visible_.begin() + open_blocks_.back(), is_visible_.end(), false);
      open_blocks_.pop_back();
      return;
    }
    if (control.op == Op::kWhen) require_type(get_arg(control, 0), Type::kBool, {});
    require_valid(control.count >= 0 && control.count <= kMaxStateSize, "a count is out of range");
    require_valid(open_blocks_.size() < kMaxBlockDepth, "blocks are nested too deeply");
    open_blocks_.push_back(static_cast<int>(is_visible_.size()));
  }

  void validate_unary(const Instruction& instruction) const {
    require_arg_count(instruction, 1);
    const Instruction& source = get_arg(instruction, 0);
    const std::int64_t size = count_elements(instruction.shape);
    require_valid(source.type == instruction.type, "a type is wrong");
    if (instruction.op == Op::kReshape) {
      require_valid(count_elements(source.shape) == size, "a reshape changes the size");
    } else if (instruction.op == Op::kCheckIndex) {
      require_type(instruction, Type::kInt, source.shape);
      require_valid(
          instruction.count > 0 && instruction.integer >= 0 && instruction.integer < kMaxSite,
          "a count or a site is out of range");
    } else {
      require_valid(instruction.type != Type::kBool &&
                        std::ranges::starts_with(source.shape, instruction.shape),
                    "a reduction has a wrong type or shape");
      const std::int64_t term_count = count_elements(source.shape) / size;
      require_within_limit(term_count, kMaxExtent, "a reduction");
    }
  }

  void validate_elementwise(const Instruction& instruction) const {
    for (const int arg : instruction.args) {
      require_valid(function_[arg].shape.empty() || function_[arg].shape == instruction.shape,
                    "an operand has a wrong shape");
    }
    if (instruction.function == "cast") return require_arg_count(instruction, 1);
    const Type type = get_arg(instruction, 0).type;
    if (instruction.function == "where") {
      require_arg_count(instruction, 3);
      return require_valid(type == Type::kBool &&
                               get_arg(instruction, 1).type == instruction.type &&
                               get_arg(instruction, 2).type == instruction.type,
                           "an operand of where has a wrong type");
    }
    const ElementwiseFunction& function = *find_elementwise_function(instruction.function);
    require_arg_count(instruction, function.arg_count);
    require_valid(accepts_type(function, type) && function_[instruction.args.back()].type == type &&
                      instruction.type == (function.is_comparison ? Type::kBool : type),
                  "an operand has a wrong type");
  }

  // `loop_shape` is the range of the loop indices, and the indices start at args[first_index_arg].
  void validate_axes(const Instruction& instruction, const Shape& loop_shape,
                     std::size_t first_index_arg) const {
    const Shape& extents = get_arg(instruction, 0).shape;
    require_valid(instruction.axes.size() == extents.size() &&
                      instruction.args.size() <= first_index_arg + extents.size(),
                  "the number of axes is wrong");
    for (std::size_t arg = first_index_arg; arg < instruction.args.size(); ++arg) {
      const Shape& shape = get_arg(instruction, arg).shape;
      require_valid(shape.empty() || shape == loop_shape, "an index has a wrong shape");
    }
    for (std::size_t index = 0; index < extents.size(); ++index) {
      const AxisIndex& axis = instruction.axes[index];
      if (axis.arg >= 0) {
        const Instruction* source = &get_arg(instruction, axis.arg);
        while (source->op == Op::kIndex || source->op == Op::kReshape)
          source = &get_arg(*source, 0);
        require_valid(std::cmp_greater_equal(axis.arg, first_index_arg) &&
                          source->op == Op::kCheckIndex && source->count <= extents[index],
                      "an index is not checked");
        continue;
      }
      require_valid(axis.steps.size() == loop_shape.size(), "the number of steps is wrong");
      double min = axis.offset;
      double max = axis.offset;
      for (std::size_t k = 0; k < loop_shape.size(); ++k) {
        (axis.steps[k] < 0 ? min : max) += axis.steps[k] * (loop_shape[k] - 1.0);
      }
      require_valid(min >= 0 && max < extents[index], "a slice is out of range");
    }
  }

  const Program& program_;
  const Function& function_;
  std::set<std::int64_t>& streams_;
  std::set<std::int64_t>& outputs_;
  std::vector<bool> is_visible_;
  std::vector<int> open_blocks_;
};

}  // namespace

void require_valid(bool condition, std::string_view reason) {
  if (!condition) throw InputError(fmt::format("the traced program is invalid: {}", reason));
}

void validate_program(const Program& program) {
  require_valid(program.parameter_count >= 0 &&
                    program.init.size() + program.step.size() + program.record.size() <=
                        kMaxInstructionCount &&
                    program.variables.size() + program.arrays.size() <= kMaxInstructionCount,
                fmt::format("it has over {} instructions or declarations", kMaxInstructionCount));
  double state_size = 0;
  for (const Declaration& variable : program.variables) {
    const double size = validate_shape(variable.shape);
    require_within_limit(size, kMaxArraySize, "an array");
    if (!variable.name.empty()) state_size += size;
  }
  require_within_limit(state_size, kMaxStateSize, "the state of one trial");
  for (const Declaration& array : program.arrays) {
    require_within_limit(validate_shape(array.shape), kMaxArraySize, "an array");
  }
  double metric_size = 0;
  for (const Declaration& metric : program.metrics) {
    require_valid(metric.type == Type::kReal, "a metric is not real");
    metric_size += validate_shape(metric.shape);
  }
  require_within_limit(metric_size, kMaxMetricSize, "one record");

  std::set<std::int64_t> streams;
  std::set<std::int64_t> outputs;
  for (const Function* function : {&program.init, &program.step, &program.record}) {
    FunctionValidator(program, *function, streams, outputs).validate();
  }
  require_valid(outputs.size() == program.metrics.size(), "a metric has no output");
}

}  // namespace learnsim::compiler
