// Recognizes matrix-vector products and low-rank updates of large matrices.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "host/compiler/program.h"

namespace learnsim::compiler {

// A scalar, or a vector that an `index` instruction broadcasts to a matrix.
struct MatrixFactor {
  int id;
  int own_axis = -1;  // the axis of instruction `id` along which it varies; -1 for a scalar
  int axis = -1;      // the same axis in the term, which differs if the term was transposed
  bool is_divisor = false;
};

// The elementwise product of some factors, and of at most one large matrix.
struct MatrixTerm {
  std::vector<MatrixFactor> factors = {};
  bool is_negated = false;
  int matrix = -1;  // a `load` or an `array` instruction
  bool is_transposed = false;
};

// W ← c W + Σ a bᵀ, where c is a scalar.
struct LowRankUpdate {
  int store;  // the instruction
  MatrixTerm old_value;
  std::vector<MatrixTerm> outer_products;
};

struct MatrixUses {
  // By `sum` instruction, which adds these terms along axis 1. Each matrix here is either constant
  // during `step`, or is in `updates`.
  std::map<int, std::vector<MatrixTerm>> products;
  // By variable. `step` uses each of these variables only in its update and in `products`.
  std::map<std::int64_t, LowRankUpdate> updates;
};

MatrixUses find_matrix_uses(const Program& program);

}  // namespace learnsim::compiler
