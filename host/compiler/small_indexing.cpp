// Rewrites dynamic indexing of short vectors as comparisons and selections.
#include "host/compiler/small_indexing.h"

#include <algorithm>
#include <utility>

#include "host/compiler/builder.h"

namespace learnsim::compiler {
namespace {

constexpr std::int64_t kMaxSelectedSize = 12;

// Whether `access` is an `index` or a `scatter` that touches one element of a short vector.
bool is_short_vector_access(const Function& function, const Instruction& access) {
  if (access.op != Op::kIndex && access.op != Op::kScatter) return false;
  const Instruction& vector = function[access.args[0]];
  const Instruction& element = access.op == Op::kIndex ? access : function[access.args[1]];
  return vector.shape.size() == 1 && vector.shape[0] <= kMaxSelectedSize &&
         vector.type != Type::kBool && element.shape.empty() && access.axes[0].arg >= 0;
}

int get_index_arg(const Instruction& access) { return access.args[access.axes[0].arg]; }

int select_element(Builder& builder, const Instruction& access, const std::vector<int>& new_ids) {
  const int vector = new_ids[access.args[0]];
  const int positions =
      builder.append({Op::kIota, Type::kInt, builder.get_instruction(vector).shape});
  const int is_selected =
      builder.apply_function("equal", {positions, new_ids[get_index_arg(access)]});
  if (access.op == Op::kIndex)
    return builder.sum_axes(builder.apply_function(
        "where", {is_selected, vector, builder.append({.type = access.type})}));
  int value = new_ids[access.args[1]];
  if (access.accumulate) value = builder.apply_function("add", {vector, value});
  return builder.apply_function("where", {is_selected, value, vector});
}

// Returns, for each instruction, whether it or a `scatter` to the same vector is read as a whole.
// Such a load stalls after a scatter's narrower stores.
std::vector<bool> find_vectors_read_whole(const Function& function) {
  std::vector<int> origins;
  std::vector<bool> is_read_whole(function.size());
  for (const Instruction& instruction : function) {
    origins.push_back(instruction.op == Op::kScatter ? origins[instruction.args[0]]
                                                     : static_cast<int>(origins.size()));
    if (instruction.op == Op::kStore || is_short_vector_access(function, instruction)) continue;
    for (const int arg : instruction.args) is_read_whole[origins[arg]] = true;
  }
  for (std::size_t id = 0; id < function.size(); ++id)
    is_read_whole[id] = is_read_whole[origins[id]];
  return is_read_whole;
}

}  // namespace

void lower_small_indexing(Program& program, std::int64_t max_selection_size) {
  const Function original = std::exchange(program.step, {});
  const std::vector<bool> is_read_whole = find_vectors_read_whole(original);
  Builder builder(program, program.step);
  std::vector<int> new_ids;
  std::vector<bool> is_varying;
  // Two checks of one integer against one length give the same index.
  const auto is_same_index = [&](int a, int b) {
    return original[a].op == Op::kCheckIndex && original[b].op == Op::kCheckIndex &&
           original[a].args == original[b].args && original[a].count == original[b].count;
  };
  for (const Instruction& instruction : original) {
    is_varying.push_back(
        instruction.op == Op::kLoad || instruction.op == Op::kDraw ||
        std::ranges::any_of(instruction.args, [&](int arg) { return is_varying[arg]; }));
    if (!is_short_vector_access(original, instruction) || !is_varying[get_index_arg(instruction)]) {
      new_ids.push_back(builder.append_copy(instruction, new_ids));
      continue;
    }
    const Instruction& source = original[instruction.args[0]];
    const bool reads_written_element =
        instruction.op == Op::kIndex && source.op == Op::kScatter && !source.accumulate &&
        is_short_vector_access(original, source) &&
        is_same_index(get_index_arg(source), get_index_arg(instruction));
    const bool is_selection_faster =
        source.shape[0] <= max_selection_size ||
        (instruction.op == Op::kScatter && is_read_whole[instruction.args[0]]);
    new_ids.push_back(reads_written_element ? new_ids[source.args[1]]
                      : is_selection_faster ? select_element(builder, instruction, new_ids)
                                            : builder.append_copy(instruction, new_ids));
  }
}

}  // namespace learnsim::compiler
