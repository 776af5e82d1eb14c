// Expands matrix expressions into sums of terms, to find matrix-vector products and low-rank
// updates.
#include "host/compiler/matrix_terms.h"

#include <algorithm>
#include <set>
#include <utility>

namespace learnsim::compiler {
namespace {

// A smaller matrix stays in the L1 cache, and a narrower one costs as much to correct as to read.
constexpr std::int64_t kMinMatrixSize = 5000;
constexpr std::int64_t kMinMatrixExtent = 32;
constexpr std::size_t kMaxUpdateRank = 3;
constexpr std::size_t kMaxProductTermCount = 3;
constexpr int kMaxExpressionDepth = 8;

using Terms = std::vector<MatrixTerm>;  // their sum; empty if an expression has another form

bool is_large_matrix(const Instruction& value) {
  return value.type == Type::kReal && value.shape.size() == 2 &&
         std::ranges::min(value.shape) >= kMinMatrixExtent &&
         count_elements(value.shape) >= kMinMatrixSize;
}

class TermExpander {
 public:
  explicit TermExpander(const Function& function) : function_(function) {}

  Terms expand_terms(int id, int depth = 0) const {
    const Instruction& value = function_[id];
    if (value.shape.empty()) return make_factor_term({id});
    if (depth == kMaxExpressionDepth) return {};
    if (value.op == Op::kLoad || value.op == Op::kArray) return {{.matrix = id}};
    if (value.op == Op::kIndex) return expand_view(id, depth);
    if (value.op != Op::kElementwise) return {};
    const std::string_view function = value.function;
    if (function == "negative") return negate(expand_terms(value.args[0], depth + 1));
    if (function != "add" && function != "subtract" && function != "multiply" &&
        function != "divide")
      return {};

    Terms left = expand_terms(value.args[0], depth + 1);
    Terms right = expand_terms(value.args[1], depth + 1);
    if (left.empty() || right.empty()) return {};
    if (function == "add" || function == "subtract") {
      left.append_range(function == "add" ? right : negate(right));
      return left;
    }
    const auto is_plain_product = [](const Terms& terms) {
      return terms.size() == 1 && terms[0].matrix < 0;
    };
    if (function == "multiply" && !is_plain_product(right)) std::swap(left, right);
    if (!is_plain_product(right)) return {};
    for (MatrixTerm& term : left) {
      term.is_negated ^= right[0].is_negated;
      for (MatrixFactor factor : right[0].factors) {
        factor.is_divisor ^= function == "divide";
        term.factors.push_back(factor);
      }
    }
    return left;
  }

 private:
  static Terms make_factor_term(const MatrixFactor& factor) {
    Terms terms(1);
    terms[0].factors.push_back(factor);
    return terms;
  }

  static Terms negate(Terms terms) {
    for (MatrixTerm& term : terms) term.is_negated = !term.is_negated;
    return terms;
  }

  Terms expand_view(int id, int depth) const {
    const Instruction& view = function_[id];
    const auto is_scalar = [&](int arg) { return function_[arg].shape.empty(); };
    if (!std::all_of(view.args.begin() + 1, view.args.end(), is_scalar)) return {};
    const auto varies_along = [&](int axis) {
      return std::ranges::any_of(view.axes, [&](const AxisIndex& index) {
        return index.arg < 0 && index.steps[axis] != 0;
      });
    };
    if (!varies_along(0) || !varies_along(1)) {
      const int axis = varies_along(0) ? 0 : 1;
      return make_factor_term({id, axis, axis});
    }
    const Shape& source_shape = function_[view.args[0]].shape;
    static const std::vector<AxisIndex> kIdentity = {{0, {1, 0}}, {0, {0, 1}}};
    static const std::vector<AxisIndex> kTranspose = {{0, {0, 1}}, {0, {1, 0}}};
    if (view.axes == kIdentity && source_shape == view.shape)
      return expand_terms(view.args[0], depth + 1);
    if (view.axes != kTranspose || source_shape != Shape{view.shape[1], view.shape[0]}) return {};
    Terms terms = expand_terms(view.args[0], depth + 1);
    for (MatrixTerm& term : terms) {
      term.is_transposed = !term.is_transposed;
      for (MatrixFactor& factor : term.factors)
        factor.axis = factor.axis < 0 ? -1 : 1 - factor.axis;
    }
    return terms;
  }

  const Function& function_;
};

std::optional<LowRankUpdate> match_update(const Function& step, int store_id) {
  const Instruction& store = step[store_id];
  LowRankUpdate update = {store_id, {}, {}};
  for (MatrixTerm& term : TermExpander(step).expand_terms(store.args[0])) {
    if (term.matrix < 0) {
      update.outer_products.push_back(std::move(term));
    } else if (update.old_value.matrix < 0 && step[term.matrix].op == Op::kLoad &&
               step[term.matrix].integer == store.integer && !term.is_transposed &&
               std::ranges::all_of(
                   term.factors, [](const MatrixFactor& factor) { return factor.axis < 0; })) {
      update.old_value = std::move(term);
    } else {
      return std::nullopt;
    }
  }
  const std::size_t rank = update.outer_products.size();
  if (update.old_value.matrix < 0 || rank == 0 || rank > kMaxUpdateRank) return std::nullopt;
  return update;
}

// Returns the variables that `step` would still load once `uses` were rewritten.
std::set<std::int64_t> find_loaded_variables(const Function& step, const MatrixUses& uses) {
  std::set<std::int64_t> variables;
  std::vector<bool> is_live(step.size());
  const auto mark_factors = [&](const MatrixTerm& term) {
    for (const MatrixFactor& factor : term.factors) is_live[factor.id] = true;
  };
  for (int id = static_cast<int>(step.size()) - 1; id >= 0; --id) {
    const Instruction& instruction = step[id];
    if (!is_live[id] && has_value(instruction.op) && instruction.op != Op::kCheckIndex) continue;
    if (uses.products.contains(id)) {
      std::ranges::for_each(uses.products.at(id), mark_factors);
    } else if (instruction.op == Op::kStore && uses.updates.contains(instruction.integer)) {
      const LowRankUpdate& update = uses.updates.at(instruction.integer);
      mark_factors(update.old_value);
      std::ranges::for_each(update.outer_products, mark_factors);
    } else {
      if (instruction.op == Op::kLoad) variables.insert(instruction.integer);
      for (const int arg : instruction.args) is_live[arg] = true;
    }
  }
  return variables;
}

}  // namespace

MatrixUses find_matrix_uses(const Program& program) {
  const Function& step = program.step;
  const std::vector<bool> is_nested = find_nested_instructions(step);
  MatrixUses uses;
  std::map<std::int64_t, std::vector<int>> stores;  // by variable
  const auto is_stored = [&](const MatrixTerm& term) {
    return step[term.matrix].op == Op::kLoad && stores.contains(step[term.matrix].integer);
  };
  for (int id = 0; id < std::ssize(step); ++id) {
    const Instruction& instruction = step[id];
    if (instruction.op == Op::kStore) stores[instruction.integer].push_back(id);
    if (is_nested[id] || instruction.op != Op::kReduce || instruction.function != "add" ||
        instruction.shape.size() != 1 || !is_large_matrix(step[instruction.args[0]])) {
      continue;
    }
    const Terms terms = TermExpander(step).expand_terms(instruction.args[0]);
    const auto reads_old_matrix = [&](const MatrixTerm& term) {
      return term.matrix >= 0 &&
             !(is_stored(term) && stores[step[term.matrix].integer][0] < term.matrix);
    };
    if (!terms.empty() && terms.size() <= kMaxProductTermCount &&
        std::ranges::all_of(terms, reads_old_matrix)) {
      uses.products[id] = terms;
    }
  }
  for (const auto& [variable, ids] : stores) {
    if (ids.size() != 1 || is_nested[ids[0]] || program.variables[variable].name.empty() ||
        !is_large_matrix(step[step[ids[0]].args[0]])) {
      continue;
    }
    if (auto update = match_update(step, ids[0])) uses.updates[variable] = *std::move(update);
  }
  // Rejecting one update can make another variable's load live.
  for (std::size_t erased_count = 1; erased_count > 0;) {
    std::erase_if(uses.products, [&](const auto& entry) {
      const Terms& terms = entry.second;
      // A sum of matrices that never change is computed once, and needs only one product.
      return (terms.size() > 1 && std::ranges::none_of(terms, is_stored)) ||
             std::ranges::any_of(terms, [&](const MatrixTerm& term) {
               return is_stored(term) && !uses.updates.contains(step[term.matrix].integer);
             });
    });
    erased_count = 0;
    for (const std::int64_t variable : find_loaded_variables(step, uses))
      erased_count += uses.updates.erase(variable);
  }
  return uses;
}

}  // namespace learnsim::compiler
