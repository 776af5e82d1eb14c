#include "host/compiler/short_argmax.h"

#include <optional>
#include <utility>

#include "host/compiler/builder.h"

namespace learnsim::compiler {
namespace {

constexpr std::int64_t kMaxTournamentSize = 16;
// A tournament has about 6 instructions for each element, which lengthen the compile time.
constexpr std::size_t kMaxExpandedInstructionCount = 2000;

struct ExtremumSearch {
  int vector;
  bool is_maximum;
};

// Matches min(where((v == max(v)) | (v != v), iota(n), n − 1)), or the same with min(v).
// Integers have no test for NaN.
std::optional<ExtremumSearch> match_extremum_search(const Function& function,
                                                    const Instruction& result) {
  const auto get_arg = [&](const Instruction& value, int position) -> const Instruction& {
    return function[value.args[position]];
  };
  if (result.op != Op::kReduce || result.function != "minimum") return std::nullopt;
  const Instruction& indices = get_arg(result, 0);
  if (indices.function != "where" || indices.shape.size() != 1 || !result.shape.empty() ||
      indices.shape[0] > kMaxTournamentSize || get_arg(indices, 1).op != Op::kIota ||
      get_arg(indices, 2).op != Op::kConstant ||
      get_arg(indices, 2).integer != indices.shape[0] - 1) {
    return std::nullopt;
  }
  const Instruction& is_found = get_arg(indices, 0);
  const bool has_nan_test = is_found.function == "bitwise_or";
  const Instruction& is_extremum = has_nan_test ? get_arg(is_found, 0) : is_found;
  if (is_extremum.function != "equal") return std::nullopt;
  const int vector = is_extremum.args[0];
  const bool finds_nan = has_nan_test ? get_arg(is_found, 1).function == "not_equal" &&
                                            get_arg(is_found, 1).args == std::vector{vector, vector}
                                      : function[vector].type == Type::kInt;
  const Instruction& extremum = get_arg(is_extremum, 1);
  const bool is_maximum = extremum.function == "maximum";
  if (!finds_nan || function[vector].shape != indices.shape || extremum.op != Op::kReduce ||
      extremum.args[0] != vector || !extremum.shape.empty() ||
      (!is_maximum && extremum.function != "minimum")) {
    return std::nullopt;
  }
  return ExtremumSearch{vector, is_maximum};
}

struct IndexedElement {
  int value;
  int index;
};

// Finds the first NaN of the elements in [first, end), or else their first extremum.
IndexedElement find_extremum(Builder& builder, const ExtremumSearch& search, std::int64_t first,
                             std::int64_t end) {
  if (end - first == 1) {
    return {builder.append({.op = Op::kIndex,
                            .type = builder.get_instruction(search.vector).type,
                            .args = {search.vector},
                            .axes = {{first}}}),
            builder.make_integer(first)};
  }
  const std::int64_t middle = (first + end) / 2;
  const IndexedElement left = find_extremum(builder, search, first, middle);
  const IndexedElement right = find_extremum(builder, search, middle, end);
  const int is_left_extreme = builder.apply_function(
      "less_equal", search.is_maximum ? std::vector{right.value, left.value}
                                      : std::vector{left.value, right.value});
  const int is_left_nan = builder.apply_function("not_equal", {left.value, left.value});
  const int selects_left = builder.apply_function("bitwise_or", {is_left_extreme, is_left_nan});
  return {builder.apply_function("where", {selects_left, left.value, right.value}),
          builder.apply_function("where", {selects_left, left.index, right.index})};
}

}  // namespace

void lower_short_argmax(Program& program) {
  const Function original = std::exchange(program.step, {});
  Builder builder(program, program.step);
  std::vector<int> new_ids;
  for (const Instruction& instruction : original) {
    const std::optional<ExtremumSearch> search = match_extremum_search(original, instruction);
    new_ids.push_back(search && program.step.size() < kMaxExpandedInstructionCount
                          ? find_extremum(builder, {new_ids[search->vector], search->is_maximum}, 0,
                                          original[search->vector].shape[0])
                                .index
                          : builder.append_copy(instruction, new_ids));
  }
}

}  // namespace learnsim::compiler
