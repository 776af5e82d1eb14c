// The exact mean and standard deviation of a recorded value over trials.
#pragma once

namespace learnsim {

struct Moments {
  double mean = 0;
  double stddev = 0;
};

}  // namespace learnsim
