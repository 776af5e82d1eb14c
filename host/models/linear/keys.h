// The linear model's configuration keys, and their conversion to a LinearSetup.
#pragma once

#include <cstdint>
#include <vector>

#include "host/config/key.h"
#include "host/config/settings.h"
#include "host/models/linear/theory/problem.h"

namespace learnsim {

inline constexpr double kMaxRate = 1e6;

struct LinearSetup {
  LinearProblem problem;
  bool double_precision = false;
  std::vector<std::int64_t> record_steps;  // ascending; the last is the trial's step count
  bool uses_exact_kernel = false;          // on a GPU with NVRTC; see exact_kernel.h

  int get_real_bytes() const { return double_precision ? sizeof(double) : sizeof(float); }
};

Schema make_linear_schema();
LinearSetup read_linear_setup(const Settings& settings);

}  // namespace learnsim
