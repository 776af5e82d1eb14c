// The exact theory's predictions for a linear variant, in the types of the Model interface.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/models/linear/keys.h"
#include "host/models/model.h"

namespace learnsim {

// For every variant, these functions return the same set of named constants and closed-form terms,
// and the moments of the error at each recorded step. Values that the theory does not cover are
// kNoValue.
Theory compute_linear_theory(const LinearSetup& setup, const Poll& poll);
std::vector<std::pair<std::string_view, double>> compute_linear_theory_terms(
    const LinearSetup& setup, std::int64_t step);

double compute_linear_difference(const LinearSetup& baseline, const LinearSetup& variant,
                                 std::int64_t step);

std::vector<std::string> get_linear_notes(const LinearSetup& setup);

}  // namespace learnsim
