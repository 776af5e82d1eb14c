// The elementwise functions of the IR.
#pragma once

#include <string_view>

#include "host/compiler/program.h"

namespace learnsim::compiler {

struct ElementwiseFunction {
  std::string_view name;  // in the IR, and in kernels/custom/ unless there is an operator
  int arg_count;
  bool accepts_real;
  bool accepts_int;
  bool accepts_bool;
  std::string_view cpp_operator = {};
  bool is_comparison = false;
  bool is_expensive = false;  // costs much more than a multiplication
};

// Returns null if there is no such function. `cast` and `where` have their own typing rules, and
// are not listed.
const ElementwiseFunction* find_elementwise_function(std::string_view name);

bool accepts_type(const ElementwiseFunction& function, Type type);

}  // namespace learnsim::compiler
