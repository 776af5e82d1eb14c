// Parses the JSON form of a custom model's IR.
#include "host/compiler/program.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "host/compiler/functions.h"
#include "host/compiler/validation.h"

namespace learnsim::compiler {
namespace {

using Json = nlohmann::json;

struct OpName {
  std::string_view name;
  Op op;
  const char* integer_field = nullptr;
  std::string_view function = {};
};

constexpr OpName kOpNames[] = {
    {"constant", Op::kConstant},
    {"parameter", Op::kParameter, "index"},
    {"array", Op::kArray, "index"},
    {"time", Op::kTime},
    {"iota", Op::kIota},
    {"draw", Op::kDraw, "stream"},
    {"load", Op::kLoad, "index"},
    {"store", Op::kStore, "index"},
    {"output", Op::kOutput, "index"},
    {"when", Op::kWhen},
    {"loop", Op::kLoop},
    {"end", Op::kEnd},
    {"reshape", Op::kReshape},
    {"index", Op::kIndex},
    {"scatter", Op::kScatter},
    {"check_index", Op::kCheckIndex, "site"},
    {"sum", Op::kReduce, nullptr, "add"},
    {"product", Op::kReduce, nullptr, "multiply"},
    {"max", Op::kReduce, nullptr, "maximum"},
    {"min", Op::kReduce, nullptr, "minimum"},
    {"cast", Op::kElementwise, nullptr, "cast"},
    {"where", Op::kElementwise, nullptr, "where"},
};

std::int64_t read_integer(const Json& json, std::int64_t max_magnitude = std::int64_t{1} << 32) {
  require_valid(json.is_number_integer() && std::abs(json.get<double>()) <= max_magnitude,
                "an integer is missing or too large");
  return json.get<std::int64_t>();
}

const Json::array_t& get_items(const Json& json) { return json.get_ref<const Json::array_t&>(); }

Shape read_integers(const Json& json) {
  Shape integers;
  for (const Json& item : get_items(json)) integers.push_back(read_integer(item));
  return integers;
}

Type read_type(const Json& json) {
  if (json == "real") return Type::kReal;
  if (json == "int") return Type::kInt;
  require_valid(json == "bool", "a type is unknown");
  return Type::kBool;
}

void read_constant(const Json& json, Instruction& constant) {
  if (constant.type == Type::kBool) {
    constant.integer = json.is_boolean() ? json.get<bool>() : read_integer(json) != 0;
  } else if (constant.type == Type::kInt) {
    require_valid(json.is_number_integer(), "an integer constant is not an integer");
    constant.integer = json.get<std::int64_t>();
  } else if (json == "inf" || json == "-inf") {
    constant.real = json == "inf" ? INFINITY : -INFINITY;
  } else {
    constant.real = json == "nan" ? NAN : json.get<double>();
  }
}

std::string_view read_distribution(const Json& json) {
  if (json == "normal") return "normal";
  if (json == "uniform") return "uniform";
  require_valid(json == "bits", "a distribution is unknown");
  return "bits";
}

AxisIndex read_axis(const Json& json) {
  if (!json.contains("arg"))
    return {read_integer(json.at("offset")), read_integers(json.at("steps"))};
  const auto arg = static_cast<int>(read_integer(json.at("arg"), kMaxRank + 1));
  require_valid(arg >= 0, "an axis has a negative arg");
  return {.arg = arg};
}

OpName find_op(const std::string& name) {
  for (const OpName& entry : kOpNames) {
    if (entry.name == name) return entry;
  }
  const ElementwiseFunction* function = find_elementwise_function(name);
  require_valid(function != nullptr, "an op is unknown");
  return {function->name, Op::kElementwise, nullptr, function->name};
}

Instruction read_instruction(const Json& json) {
  const OpName entry = find_op(json.at("op").get<std::string>());
  const Op op = entry.op;
  Instruction instruction = {.op = op, .function = entry.function};
  if (op == Op::kLoop) {
    instruction.type = Type::kInt;
  } else if (has_value(op)) {
    instruction.type = read_type(json.at("type"));
    instruction.shape = read_integers(json.at("shape"));
  }
  if (json.contains("args")) {
    for (const Json& arg : get_items(json.at("args"))) {
      instruction.args.push_back(static_cast<int>(read_integer(arg, kMaxInstructionCount)));
    }
  }
  if (entry.integer_field != nullptr)
    instruction.integer = read_integer(json.at(entry.integer_field));
  if (op == Op::kConstant) read_constant(json.at("value"), instruction);
  if (op == Op::kDraw) instruction.function = read_distribution(json.at("distribution"));
  if (op == Op::kLoop || op == Op::kCheckIndex) instruction.count = read_integer(json.at("count"));
  if (op == Op::kIndex || op == Op::kScatter) {
    for (const Json& axis : get_items(json.at("axes"))) instruction.axes.push_back(read_axis(axis));
  }
  if (op == Op::kScatter) instruction.accumulate = json.value("accumulate", false);
  return instruction;
}

Function read_function(const Json& json) {
  Function function;
  for (const Json& item : get_items(json)) function.push_back(read_instruction(item));
  return function;
}

std::vector<Declaration> read_declarations(const Json& json) {
  std::vector<Declaration> declarations;
  for (const Json& item : get_items(json)) {
    declarations.push_back({item.value("name", ""),
                            item.contains("type") ? read_type(item.at("type")) : Type::kReal,
                            read_integers(item.at("shape"))});
  }
  return declarations;
}

}  // namespace

std::int64_t count_elements(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

std::set<std::int64_t> find_stored_variables(const Function& function) {
  std::set<std::int64_t> variables;
  for (const Instruction& instruction : function) {
    if (instruction.op == Op::kStore) variables.insert(instruction.integer);
  }
  return variables;
}

std::int64_t count_record_columns(const Program& program, std::int64_t step) {
  std::int64_t count = 0;
  for (const Declaration& metric : program.metrics) {
    if (step > 0 || !metric.is_step_metric) count += count_elements(metric.shape);
  }
  return count;
}

bool has_value(Op op) {
  return op != Op::kStore && op != Op::kOutput && op != Op::kWhen && op != Op::kEnd;
}

Program read_program(std::string_view json_text) {
  Program program;
  try {
    const Json json = Json::parse(json_text);
    require_valid(json.at("version") == kIrVersion, "its version is not supported");
    program = {static_cast<int>(read_integer(json.at("parameter_count"), kMaxInstructionCount)),
               read_declarations(json.at("arrays")),
               read_declarations(json.at("variables")),
               read_declarations(json.at("metrics")),
               read_function(json.at("init")),
               read_function(json.at("step")),
               read_function(json.at("record"))};
  } catch (const Json::exception& error) {
    require_valid(false, error.what());
  }
  validate_program(program);
  for (Declaration& variable : program.variables) {
    variable.is_persistent = !variable.name.empty();
    variable.is_tested_for_divergence = variable.is_persistent && variable.type == Type::kReal;
  }
  for (const Instruction& instruction : program.step) {
    if (instruction.op == Op::kOutput) program.metrics[instruction.integer].is_step_metric = true;
  }
  return program;
}

}  // namespace learnsim::compiler
