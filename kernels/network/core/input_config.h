// How a stored image becomes the first layer's inputs.
#pragma once

#include <cmath>

#include "kernels/common/macros.h"
#include "kernels/network/core/data.h"

namespace learnsim::network {

// An image is padded with zeros, and a stored feature f then gives the input (f / divisor − mean) /
// stddev. The padded pixels are indexed in row-major order.
struct InputConfig {
  int height = 0;  // before padding; height × width is TrainingData::pixel_count
  int width = 0;
  int padding = 0;  // on each of the four sides
  float mean = 0;
  float stddev = 1;
  int divisor = kMaxPixelValue;  // from 1 to 255
  bool real_valued = false;      // whether to read ExampleSet::values rather than bytes
  float max_feature = 1;         // an upper bound on |f / divisor|

  bool is_standardized() const { return mean != 0 || stddev != 1; }
  float get_zero_pixel_input() const { return -mean / stddev; }

  // An upper bound on the magnitude of the first layer's inputs, including that of its bias.
  float get_max_input() const { return fmaxf(1, (max_feature + fabsf(mean)) / stddev); }

  LEARNSIM_INLINE int get_input_count() const {
    return (height + 2 * padding) * (width + 2 * padding);
  }
};

}  // namespace learnsim::network
