// Rewrites `step` to read each large matrix once per block of kBlockStepCount consecutive steps. A
// deferred matrix accumulates its low-rank updates, which are applied when the next block starts. A
// predicted value is computed for all the steps of a block at its start.
#include "host/compiler/step_blocking.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "host/compiler/builder.h"
#include "host/compiler/deferred_matrix.h"
#include "host/compiler/graph.h"
#include "host/compiler/matrix_terms.h"

namespace learnsim::compiler {
namespace {

// Returns the product of the term's factors that vary along `axis`, or of its scalars and its sign
// if `axis` is -1. `new_ids` maps the term's instructions to those of `builder`.
int multiply_factors(Builder& builder, const MatrixTerm& term, int axis,
                     const std::vector<int>& new_ids) {
  int product = axis < 0 ? builder.make_real(term.is_negated ? -1 : 1) : -1;
  for (const MatrixFactor& factor : term.factors) {
    if (factor.axis != axis) continue;
    int value = new_ids[factor.id];
    if (axis >= 0) {
      Instruction view = builder.get_instruction(value);
      view.shape = {view.shape[factor.own_axis]};
      for (AxisIndex& index : view.axes) {
        if (index.arg < 0) index.steps = {index.steps[factor.own_axis]};
      }
      value = builder.append(std::move(view));
    }
    if (factor.is_divisor) value = builder.apply_function("divide", {builder.make_real(1), value});
    product = product < 0 ? value : builder.apply_function("multiply", {product, value});
  }
  return product < 0 ? builder.make_real(1) : product;
}

int make_vector(Builder& builder, int value, std::int64_t size) {
  return builder.get_instruction(value).shape.empty() ? builder.broadcast(value, {size}) : value;
}

class StepBlocker {
 public:
  StepBlocker(Program& program, MatrixUses uses, BlockOrder order)
      : program_(program),
        order_(order),
        uses_(std::move(uses)),
        original_(program.step),
        builder_(program, program.step) {}

  void rewrite_program() {
    find_predictable_values();
    std::erase_if(uses_.products, [&](const auto& entry) {
      return std::ranges::none_of(entry.second, [&](const MatrixTerm& term) {
        return is_predictable(term) || get_deferred_variable(term) >= 0;
      });
    });
    if (uses_.products.empty() && uses_.updates.empty()) return;
    for (const auto& [variable, update] : uses_.updates) {
      matrices_.emplace(
          variable,
          defer_matrix(program_, variable, kBlockStepCount * std::ssize(update.outer_products)));
    }
    program_.step.clear();
    const int time = builder_.append({.op = Op::kTime, .type = Type::kInt});
    slot_ =
        builder_.apply_function("bitwise_and", {time, builder_.make_integer(kBlockStepCount - 1)});
    builder_.append({.op = Op::kWhen,
                     .args = {builder_.apply_function("equal", {slot_, builder_.make_integer(0)})},
                     .count = kBlockStepCount});
    for (const auto& [variable, matrix] : matrices_)
      matrix.reset(builder_, matrix.compute_value(builder_));
    predict_products(time);
    builder_.append({.op = Op::kEnd});
    copy_step();
  }

 private:
  std::int64_t get_deferred_variable(const MatrixTerm& term) const {
    const Instruction& matrix = original_[term.matrix];
    return matrix.op == Op::kLoad && uses_.updates.contains(matrix.integer) ? matrix.integer : -1;
  }

  Shape get_shape(const MatrixTerm& term) const {
    const Shape& shape = original_[term.matrix].shape;
    return term.is_transposed ? Shape{shape[1], shape[0]} : shape;
  }

  // A value is predictable if it is cheap, and depends only on the step, its draws and constants.
  void find_predictable_values() {
    constexpr std::int64_t kMaxPredictedSize = 1 << 16;
    const std::set<std::int64_t> updated_variables = find_stored_variables(original_);
    const std::vector<bool> is_nested = find_nested_instructions(original_);
    for (int id = 0; id < std::ssize(original_); ++id) {
      const Instruction& value = original_[id];
      const bool is_cheap =
          value.op == Op::kReduce
              ? !uses_.products.contains(id)
              : value.op != Op::kDraw || count_elements(value.shape) <= kMaxPredictedSize;
      is_predictable_.push_back(
          is_cheap && !is_nested[id] && has_value(value.op) &&
          !(value.op == Op::kLoad && updated_variables.contains(value.integer)) &&
          std::ranges::all_of(value.args, [&](int arg) { return is_predictable_[arg]; }));
    }
  }

  bool is_predictable(const MatrixTerm& term) const {
    return std::ranges::all_of(term.factors, [&](const MatrixFactor& factor) {
      return factor.axis != 1 || is_predictable_[factor.id];
    });
  }

  int load_base(const MatrixTerm& term) {
    const std::int64_t variable = get_deferred_variable(term);
    return variable < 0 ? builder_.append(original_[term.matrix])
                        : builder_.load(matrices_.at(variable).base);
  }

  // Returns the instruction that is the term's whole vector, or else -1.
  int find_plain_vector(const MatrixTerm& term) const {
    const auto factor = std::ranges::find(term.factors, 1, &MatrixFactor::axis);
    if (std::ranges::count(term.factors, 1, &MatrixFactor::axis) != 1 || factor->is_divisor)
      return -1;
    const Instruction& view = original_[factor->id];
    const bool is_whole = original_[view.args[0]].shape == Shape{view.shape[factor->own_axis]} &&
                          view.axes[0].arg < 0 && view.axes[0].steps[factor->own_axis] == 1;
    return is_whole ? view.args[0] : -1;
  }

  // Copies the predictable instructions for the step `time`. Dead ones are removed later, and the
  // originals report any index that is out of range.
  std::vector<int> copy_predictable_values(int time) {
    std::vector<int> new_ids(original_.size(), -1);
    for (std::size_t id = 0; id < original_.size(); ++id) {
      if (!is_predictable_[id]) continue;
      new_ids[id] =
          original_[id].op == Op::kTime ? time : builder_.append_copy(original_[id], new_ids);
      Instruction& copy = program_.step[new_ids[id]];
      if (copy.op == Op::kDraw) copy.args = {time};
      if (copy.op == Op::kCheckIndex) copy.integer = kUnreportedSite;
    }
    return new_ids;
  }

  // Returns a new variable, of which `vector` becomes the row `counter`.
  int store_in_block(int vector, int counter) {
    const std::int64_t size = builder_.get_instruction(vector).shape[0];
    const int variable = builder_.add_variable(Type::kReal, {kBlockStepCount, size}, true);
    builder_.store(variable, builder_.set_row(builder_.load(variable), counter, vector));
    return variable;
  }

  int transpose_matrix(int matrix) {
    const Shape shape = builder_.get_instruction(matrix).shape;
    return builder_.broadcast(matrix, {shape[1], shape[0]}, {1, 0});
  }

  void predict_products(int time) {
    std::vector<std::pair<const MatrixTerm*, int>> vector_variables;
    std::map<int, int> plain_vector_variables;
    const int counter =
        builder_.append({.op = Op::kLoop, .type = Type::kInt, .count = kBlockStepCount});
    const std::vector<int> new_ids =
        copy_predictable_values(builder_.apply_function("add", {time, counter}));
    for (const MatrixTerm& term : uses_.products | std::views::values | std::views::join) {
      if (!is_predictable(term)) continue;
      const int plain_vector = find_plain_vector(term);
      if (plain_vector_variables.contains(plain_vector)) {
        vector_variables.emplace_back(&term, plain_vector_variables[plain_vector]);
        continue;
      }
      const std::int64_t size = get_shape(term)[1];
      const int vector = make_vector(builder_, multiply_factors(builder_, term, 1, new_ids), size);
      const int variable = store_in_block(vector, counter);
      vector_variables.emplace_back(&term, variable);
      if (plain_vector < 0) continue;
      plain_vector_variables[plain_vector] = variable;
      predicted_vectors_[plain_vector] = variable;
    }
    builder_.append({.op = Op::kEnd});
    std::map<int, int> blocks;  // by variable
    for (const auto& [term, variable] : vector_variables) {
      if (!blocks.contains(variable)) {
        // Unlike a view, a copy is stored before the product broadcasts it.
        const int rows = builder_.load(variable);
        blocks[variable] = order_ == BlockOrder::kRows
                               ? rows
                               : builder_.apply_function(kCopyFunction, {transpose_matrix(rows)});
      }
      const Shape shape = get_shape(*term);
      const int products = builder_.sum_products(
          {shape[0], kBlockStepCount, shape[1]}, load_base(*term),
          term->is_transposed ? std::vector{2, 0} : std::vector{0, 2}, blocks[variable],
          order_ == BlockOrder::kRows ? std::vector{1, 2} : std::vector{2, 1});
      predicted_products_[term] =
          builder_.add_variable(Type::kReal, {kBlockStepCount, shape[0]}, true);
      builder_.store(predicted_products_[term], transpose_matrix(products));
    }
  }

  void copy_step() {
    for (const auto& [variable, matrix] : matrices_) {
      loaded_matrices_[variable] = {builder_.load(matrix.base), builder_.load(matrix.scale),
                                    builder_.load(matrix.left), builder_.load(matrix.right)};
    }
    for (int id = 0; id < std::ssize(original_); ++id) {
      const Instruction& instruction = original_[id];
      if (predicted_vectors_.contains(id)) {
        new_ids_.push_back(builder_.get_row(builder_.load(predicted_vectors_[id]), slot_));
      } else if (uses_.products.contains(id)) {
        new_ids_.push_back(compute_sum_of_products(uses_.products.at(id)));
      } else if (instruction.op == Op::kStore && matrices_.contains(instruction.integer)) {
        defer_update(instruction.integer);
        new_ids_.push_back(-1);
      } else {
        new_ids_.push_back(builder_.append_copy(instruction, new_ids_));
      }
    }
  }

  int multiply_vector(int matrix, bool is_transposed, int vector) {
    Shape shape = builder_.get_instruction(matrix).shape;
    if (is_transposed) std::swap(shape[0], shape[1]);
    return builder_.sum_products(
        shape, matrix, is_transposed ? std::vector{1, 0} : std::vector{0, 1}, vector, {1});
  }

  int compute_sum_of_products(const std::vector<MatrixTerm>& terms) {
    int sum = compute_product(terms[0]);
    for (const MatrixTerm& term : terms | std::views::drop(1))
      sum = builder_.apply_function("add", {sum, compute_product(term)});
    return sum;
  }

  int compute_product(const MatrixTerm& term) {
    const int vector =
        make_vector(builder_, multiply_factors(builder_, term, 1, new_ids_), get_shape(term)[1]);
    const std::int64_t variable = get_deferred_variable(term);
    const int base = variable < 0 ? new_ids_[term.matrix] : loaded_matrices_.at(variable).base;
    int product = predicted_products_.contains(&term)
                      ? builder_.get_row(builder_.load(predicted_products_[&term]), slot_)
                      : multiply_vector(base, term.is_transposed, vector);
    if (variable >= 0) {
      DeferredMatrix matrix = loaded_matrices_.at(variable);
      if (term.is_transposed) std::swap(matrix.left, matrix.right);
      const int correction =
          multiply_vector(matrix.left, true, multiply_vector(matrix.right, false, vector));
      product = builder_.apply_function(
          "add", {builder_.apply_function("multiply", {matrix.scale, product}), correction});
    }
    for (const int axis : {-1, 0})
      product = builder_.apply_function(
          "multiply", {multiply_factors(builder_, term, axis, new_ids_), product});
    return product;
  }

  void defer_update(std::int64_t variable) {
    const LowRankUpdate& update = uses_.updates.at(variable);
    auto [base, scale, left, right] = loaded_matrices_.at(variable);
    const Shape shape = builder_.get_instruction(base).shape;
    if (!update.old_value.factors.empty() || update.old_value.is_negated) {
      const int retention = multiply_factors(builder_, update.old_value, -1, new_ids_);
      scale = builder_.apply_function("multiply", {retention, scale});
      left = builder_.apply_function("multiply", {retention, left});
    }
    for (std::int64_t first_row = 0; const MatrixTerm& term : update.outer_products) {
      const int row = builder_.apply_function("add", {slot_, builder_.make_integer(first_row)});
      const int left_row =
          builder_.apply_function("multiply", {multiply_factors(builder_, term, -1, new_ids_),
                                               multiply_factors(builder_, term, 0, new_ids_)});
      left = builder_.set_row(left, row, make_vector(builder_, left_row, shape[0]));
      right = builder_.set_row(
          right, row,
          make_vector(builder_, multiply_factors(builder_, term, 1, new_ids_), shape[1]));
      first_row += kBlockStepCount;
    }
    const DeferredMatrix& matrix = matrices_.at(variable);
    builder_.store(matrix.scale, scale);
    builder_.store(matrix.left, left);
    builder_.store(matrix.right, right);
  }

  Program& program_;
  BlockOrder order_;
  MatrixUses uses_;
  const Function original_;
  Builder builder_;
  std::vector<bool> is_predictable_;  // by original instruction, like the next two
  std::vector<int> new_ids_;
  std::map<int, int> predicted_vectors_;  // these two hold variables, with a row for each step
  std::map<const MatrixTerm*, int> predicted_products_;
  std::map<std::int64_t, DeferredMatrix> matrices_;         // by variable of the state
  std::map<std::int64_t, DeferredMatrix> loaded_matrices_;  // their `load` instructions
  int slot_ = -1;                                           // the step's position in its block
};

}  // namespace

void block_steps(Program& program, BlockOrder order) {
  StepBlocker(program, find_matrix_uses(program), order).rewrite_program();
}

}  // namespace learnsim::compiler
