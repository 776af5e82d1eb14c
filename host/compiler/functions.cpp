// The table of the IR's elementwise functions, with their operand types and costs.
#include "host/compiler/functions.h"

namespace learnsim::compiler {
namespace {

constexpr ElementwiseFunction define_real_function(std::string_view name, int arg_count = 1) {
  return {name, arg_count, true, false, false, {}, false, true};
}

constexpr ElementwiseFunction kElementwiseFunctions[] = {
    {"add", 2, true, true, false, "+"},
    {"subtract", 2, true, true, false, "-"},
    {"multiply", 2, true, true, false, "*"},
    {"negative", 1, true, true, false, "-"},
    {"divide", 2, true, false, false, "/", false, true},
    {"absolute", 1, true, true, false},
    {"maximum", 2, true, true, false},
    {"minimum", 2, true, true, false},
    {"floor_divide", 2, true, true, false, {}, false, true},
    {"remainder", 2, true, true, false, {}, false, true},
    {"less", 2, true, true, false, {}, true},
    {"less_equal", 2, true, true, false, {}, true},
    {"equal", 2, true, true, false, {}, true},
    {"not_equal", 2, true, true, false, {}, true},
    {"left_shift", 2, false, true, false},
    {"right_shift", 2, false, true, false},
    {"bitwise_and", 2, false, true, true, "&"},
    {"bitwise_or", 2, false, true, true, "|"},
    {"bitwise_xor", 2, false, true, true, "^"},
    {"invert", 1, false, true, true, "~"},
    define_real_function("power", 2),
    define_real_function("arctan2", 2),
    define_real_function("sqrt"),
    define_real_function("exp"),
    define_real_function("expm1"),
    define_real_function("log"),
    define_real_function("log1p"),
    define_real_function("sin"),
    define_real_function("cos"),
    define_real_function("tan"),
    define_real_function("arcsin"),
    define_real_function("arccos"),
    define_real_function("arctan"),
    define_real_function("sinh"),
    define_real_function("cosh"),
    define_real_function("tanh"),
    define_real_function("arcsinh"),
    define_real_function("arctanh"),
    define_real_function("erf"),
    define_real_function("erfc"),
    define_real_function("floor"),
    define_real_function("ceil"),
    define_real_function("rint"),
};

}  // namespace

const ElementwiseFunction* find_elementwise_function(std::string_view name) {
  for (const ElementwiseFunction& function : kElementwiseFunctions) {
    if (function.name == name) return &function;
  }
  return nullptr;
}

bool accepts_type(const ElementwiseFunction& function, Type type) {
  if (type == Type::kReal) return function.accepts_real;
  return type == Type::kInt ? function.accepts_int : function.accepts_bool;
}

}  // namespace learnsim::compiler
