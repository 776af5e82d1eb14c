// Generates the code that computes, loads or stores one array element. A materialized node is
// stored in a buffer or a local variable. A fault is an index out of range, and its site is the
// source line.
#include "host/compiler/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "host/compiler/functions.h"

namespace learnsim::compiler {

Term ElementEmitter::make_literal(Type type, double real, std::int64_t integer) {
  if (type == Type::kBool) return {integer != 0 ? "Mask(-1)" : "Mask(0)", type};
  if (type == Type::kInt)
    return {fmt::format("Int({}ULL)", static_cast<std::uint64_t>(integer)), type};
  if (std::isfinite(real)) return {fmt::format("Real({:a})", real), type};
  return {fmt::format("Real(make_double({}ULL))", std::bit_cast<std::uint64_t>(real)), type};
}

Term ElementEmitter::get_scalar(int id) const {
  const Node& node = schedule_.get_node(id);
  const bool is_vector = node.is_varying && layout_.mapping == Mapping::kAcrossTrials;
  return {format_name(fmt::format("v{}", id), is_vector), node.type, is_vector};
}

Term ElementEmitter::get_scalar_variable(int variable) const {
  const bool is_vector = is_interleaved(variable);
  return {format_name(fmt::format("s{}", variable), is_vector), schedule_.buffers[variable].type,
          is_vector};
}

bool ElementEmitter::is_interleaved(int buffer) const {
  return schedule_.buffers[buffer].is_varying && layout_.mapping == Mapping::kAcrossTrials;
}

std::string ElementEmitter::format_buffer(int buffer) const {
  return format_name(fmt::format("b{}", buffer), is_interleaved(buffer));
}

std::string ElementEmitter::format_context() const {
  return format_name("context", layout_.mapping == Mapping::kAcrossTrials);
}

Term ElementEmitter::to_vector(const Term& term) {
  if (term.is_vector) return term;
  return writer_.define_constant(term.type, true, term.level, fmt::format("splat({})", term.text));
}

Term ElementEmitter::read_element(int id, const Index& index) {
  const Node& node = schedule_.get_node(id);
  if (!node.is_materialized) return compute_element(id, index);
  return node.shape.empty() ? get_scalar(id) : read_position(id, flatten_index(index, node.shape));
}

Term ElementEmitter::read_position(int id, const Affine& position) {
  const Node& node = schedule_.get_node(id);
  if (node.op == Op::kArray)
    return load_from(fmt::format("a{}", node.integer), node.type, false, position);
  const auto forwarded = forwarded_values.find(id);
  return forwarded != forwarded_values.end() ? forwarded->second
                                             : load(schedule_.node_buffers[id], position);
}

Term ElementEmitter::compute_element(int id, const Index& index) {
  const Node& node = schedule_.get_node(id);
  switch (node.op) {
    case Op::kConstant:
      return make_literal(node.type, node.real, node.integer);
    case Op::kParameter:
      return {fmt::format("Real(context.parameters[{}])", node.integer)};
    case Op::kTime:
      return {node.section == Section::kRecord ? "period" : "t", Type::kInt};
    case Op::kIsStateSaved:
      return {"Mask(launch.saves_state && t == launch.end_step ? -1 : 0)", Type::kBool};
    case Op::kArray:
      return read_position(id, flatten_index(index, node.shape));
    case Op::kIota:
      return compute_iota(index[0]);
    case Op::kLoad:
      if (node.shape.empty()) return get_scalar_variable(static_cast<int>(node.integer));
      return load(static_cast<int>(node.integer), flatten_index(index, node.shape));
    case Op::kReshape:
      if (schedule_.get_node(node.args[0]).shape.size() > 1)
        return read_position(node.args[0], flatten_index(index, node.shape));
      return read_element(node.args[0], {flatten_index(index, node.shape)});
    case Op::kIndex:
      return read_element(node.args[0], compute_index(node, index));
    case Op::kCheckIndex:
      return compute_checked_index(node, index);
    default:
      return compute_elementwise(node, index);
  }
}

Index ElementEmitter::compute_index(const Node& node, const Index& loop_index) {
  return map_index(node, loop_index,
                   [&](int arg) { return writer_.add_symbol(read_element(arg, loop_index)); });
}

Term ElementEmitter::compute_iota(const Affine& position) {
  const Position text = writer_.format_position(position);
  std::string expression = fmt::format("Int({}){}", text.scalar_part, text.vector_part);
  if (text.lane_stride != 0)
    expression += fmt::format(" + get_lane_indices() * {}", text.lane_stride);
  return writer_.define_constant(Type::kInt, text.lane_stride != 0 || !text.vector_part.empty(),
                                 text.level, expression);
}

Term ElementEmitter::compute_checked_index(const Node& node, const Index& index) {
  Term value = read_element(node.args[0], index);
  // The unused lanes of a vector within a trial, and those that skip a block, may hold any value.
  if (ranges_[node.args[0]].is_within(0, node.count - 1) && !mask &&
      (node.shape.empty() || layout_.mapping != Mapping::kWithinTrial))
    return value;
  const Term count = make_literal(Type::kInt, 0, node.count);
  const Term zero = make_literal(Type::kInt, 0, 0);
  const Term wrapped = apply_function("where", {apply_function("less", {value, zero}),
                                                apply_function("add", {value, count}), value});
  const Term is_invalid = apply_function(
      "bitwise_or",
      {apply_function("less", {wrapped, zero}), apply_function("less_equal", {count, wrapped})});
  if (node.integer != kUnreportedSite) {
    Term is_fault = mask ? apply_function("bitwise_and", {is_invalid, *mask}) : is_invalid;
    const bool is_across = layout_.mapping == Mapping::kAcrossTrials;
    if (is_across) is_fault = to_vector(is_fault);
    const std::string index_text = (is_across ? to_vector(value) : value).text;
    writer_.add_line(fmt::format(
        "report_fault({}, {}, {}, {{{}, {}, {}}});", format_context(), is_fault.text, index_text,
        node.section == Section::kStep ? "t + 1" : "t", node.integer, node.count));
  }
  return apply_function("where", {is_invalid, zero, wrapped});
}

// A matrix that is divided by a scalar counts as a product with the reciprocal.
bool ElementEmitter::is_reorderable_product(const Node& node) const {
  if (node.op != Op::kElementwise || !node.is_relaxed) return false;
  return node.function == "multiply" || (node.function == "divide" && node.shape.size() > 1 &&
                                         schedule_.get_node(node.args[1]).shape.empty());
}

void ElementEmitter::collect_factors(const Node& node, const Index& index,
                                     std::vector<Factor>& factors) {
  for (std::size_t position = 0; position < node.args.size(); ++position) {
    const Node& arg = schedule_.get_node(node.args[position]);
    if (!arg.is_materialized && arg.consumers.size() == 1 && is_reorderable_product(arg)) {
      collect_factors(arg, index, factors);
      continue;
    }
    Term term = read_element(node.args[position], index);
    if (node.function == "divide" && position == 1)
      term = apply_function("divide", {make_literal(Type::kReal, 1, 0), term});
    factors.push_back({std::move(term), arg.shape.empty()});
  }
}

// In single precision a vector of 64-bit integers takes two registers, and each comparison must
// pack its result into one. Integers that fit in 32 bits are packed first, and only once.
bool ElementEmitter::is_narrow_comparison(const Node& node) const {
  if (layout_.mapping != Mapping::kAcrossTrials || layout_.real_bytes != 4 || !node.is_varying)
    return false;
  const ElementwiseFunction* function = find_elementwise_function(node.function);
  return function && function->is_comparison && std::ranges::all_of(node.args, [&](int arg) {
           return ranges_[arg].is_within(INT32_MIN, INT32_MAX);
         });
}

bool ElementEmitter::is_narrow_extremum(int id) const {
  return get_scalar(id).is_vector && ranges_[id].is_within(INT32_MIN, INT32_MAX);
}

// Returns the low 32 bits of an integer, in a vector of the type that Booleans have.
Term ElementEmitter::read_narrow_element(int id, const Index& index) {
  const Node& node = schedule_.get_node(id);
  if (!node.is_materialized && node.op == Op::kElementwise && node.function == "bitwise_and") {
    return apply_function(node.function, {read_narrow_element(node.args[0], index),
                                          read_narrow_element(node.args[1], index)});
  }
  const Term value = read_element(id, index);
  return writer_.define_constant(
      Type::kBool, true, value.level,
      value.is_vector ? fmt::format("__builtin_convertvector({}, MaskVector)", value.text)
                      : fmt::format("splat(Mask({}))", value.text));
}

Term ElementEmitter::compute_elementwise(const Node& node, const Index& index) {
  if (is_narrow_comparison(node)) {
    return apply_function(
        fmt::format("narrow_{}", node.function),
        {read_narrow_element(node.args[0], index), read_narrow_element(node.args[1], index)});
  }
  if (is_reorderable_product(node)) {
    // The factors that change least often are multiplied first, outside the inner loops.
    std::vector<Factor> factors;
    collect_factors(node, index, factors);
    std::ranges::stable_sort(factors, {}, [](const Factor& factor) {
      return std::pair(factor.term.level, !factor.is_scalar);
    });
    Term product = factors[0].term;
    for (std::size_t k = 1; k < factors.size(); ++k)
      product = apply_function("multiply", {product, factors[k].term});
    return product;
  }
  std::vector<Term> args;
  args.reserve(node.args.size());
  for (const int arg : node.args) args.push_back(read_element(arg, index));
  if (node.function == kCopyFunction) return args[0];
  if (node.function == "cast") return compute_cast(args[0], node.type);
  if (node.function == "multiply" && node.type == Type::kReal)
    return apply_function("rounded_product", std::move(args));
  if (node.function == "right_shift" && ranges_[node.args[0]].min >= 0 && args[0].is_vector)
    return apply_function("unsigned_right_shift", std::move(args));
  // With a constant first, the test for NaN is folded away.
  if ((node.function == "maximum" || node.function == "minimum") &&
      schedule_.get_node(node.args[1]).op == Op::kConstant) {
    std::swap(args[0], args[1]);
  }
  return apply_function(node.function, std::move(args));
}

Term ElementEmitter::compute_cast(const Term& value, Type type) {
  if (value.type == type) return value;
  if (value.type == Type::kBool)
    return apply_function("where", {value, make_literal(type, 1, 1), make_literal(type, 0, 0)});
  if (type == Type::kBool)
    return apply_function("not_equal", {value, make_literal(value.type, 0, 0)});
  return writer_.define_constant(
      type, value.is_vector, value.level,
      value.is_vector
          ? fmt::format("__builtin_convertvector({}, {})", value.text, format_type(type, true))
          : fmt::format("{}({})", type == Type::kInt ? "convert_to_integer" : "Real", value.text));
}

Term ElementEmitter::apply_function(std::string_view name, std::vector<Term> args) {
  // The condition of `where` may stay a scalar.
  const bool is_vector = std::ranges::any_of(args, &Term::is_vector);
  const std::size_t first_operand = name == "where" ? 1 : 0;
  int level = 0;
  std::string arg_list;
  for (std::size_t k = 0; k < args.size(); ++k) {
    if (is_vector && k >= first_operand) args[k] = to_vector(args[k]);
    level = std::max(level, args[k].level);
    arg_list += (k == 0 ? "" : ", ") + args[k].text;
  }
  const ElementwiseFunction* function = find_elementwise_function(name);
  const Type type = function != nullptr && function->is_comparison ? Type::kBool : args.back().type;
  const std::string expression = function == nullptr || function->cpp_operator.empty() ||
                                         (function->accepts_real && type == Type::kInt)
                                     ? fmt::format("compute_{}({})", name, arg_list)
                                     : fmt::format("{} {} {}", args.size() == 2 ? args[0].text : "",
                                                   function->cpp_operator, args.back().text);
  return writer_.define_constant(type, is_vector, level, expression);
}

// A thread stores its rows consecutively.
Affine ElementEmitter::get_storage_position(int buffer, Affine position) const {
  if (layout_.placements[buffer].row_count == 0) return position;
  const std::int64_t row_size = position.get_coefficient(kThreadSymbol);
  position.add_multiple(make_symbol(kThreadSymbol), -row_size);
  position.add_multiple(row_counter, row_size * (1 - layout_.group_size));
  return position;
}

Term ElementEmitter::load(int buffer, const Affine& position) {
  return load_from(format_buffer(buffer), schedule_.buffers[buffer].type, is_interleaved(buffer),
                   get_storage_position(buffer, position));
}

Term ElementEmitter::load_from(const std::string& pointer, Type type, bool has_trial_lanes,
                               const Affine& position) {
  const Position text = writer_.format_position(position);
  const std::string address = fmt::format("{} + ({}) * {}", pointer, text.scalar_part,
                                          has_trial_lanes ? layout_.lane_count : 1);
  const auto define_vector = [&](const std::string& expression) {
    return writer_.define_constant(type, true, text.level, expression);
  };
  if (!text.vector_part.empty()) {
    return define_vector(
        fmt::format("gather_lanes<{}>({}, {})", has_trial_lanes, address, text.vector_part));
  }
  if (has_trial_lanes) return define_vector(fmt::format("load_lanes<1, kLaneCount>({})", address));
  if (text.lane_stride != 0) {
    return define_vector(
        fmt::format("load_lanes<{}, {}>({})", text.lane_stride, text.lane_count, address));
  }
  return writer_.define_constant(type, false, text.level,
                                 fmt::format("{}[{}]", pointer, text.scalar_part));
}

Term ElementEmitter::apply_mask(const Term& value, const Term& old_value) {
  return mask ? apply_function("where", {*mask, value, old_value}) : value;
}

// The old value is read in the same line, since a scatter may write one position repeatedly.
void ElementEmitter::store(int buffer, const Affine& position, const Term& value, bool accumulate) {
  const Position text = writer_.format_position(get_storage_position(buffer, position));
  if (!is_interleaved(buffer) && text.lane_stride == 0) {
    return writer_.add_line(fmt::format("b{}[{}] {} {};", buffer, text.scalar_part,
                                        accumulate ? "+=" : "=", value.text));
  }
  const std::string address = fmt::format("{} + ({}) * {}", format_buffer(buffer), text.scalar_part,
                                          is_interleaved(buffer) ? layout_.lane_count : 1);
  const bool is_gathered = !text.vector_part.empty();
  const std::string lanes = is_interleaved(buffer)
                                ? "1, kLaneCount"
                                : fmt::format("{}, {}", text.lane_stride, text.lane_count);
  const std::string old_value =
      is_gathered ? fmt::format("gather_lanes<true>({}, {})", address, text.vector_part)
                  : fmt::format("load_lanes<{}>({})", lanes, address);
  std::string new_value = to_vector(value).text;
  if (accumulate) new_value = fmt::format("{} + {}", old_value, new_value);
  if (mask && schedule_.is_variable(buffer))
    new_value = fmt::format("compute_where({}, {}, {})", mask->text, new_value, old_value);
  writer_.add_line(
      is_gathered ? fmt::format("scatter_lanes({}, {}, {});", address, text.vector_part, new_value)
                  : fmt::format("store_lanes<{}>({}, {});", lanes, address, new_value));
}

}  // namespace learnsim::compiler
