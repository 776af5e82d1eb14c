// Exports a network's weights in the layout of PyTorch's Linear layers.
#pragma once

#include <cstddef>
#include <vector>

#include "host/base/array.h"
#include "kernels/network/core/trainer.h"

namespace learnsim {

// Includes the hidden biases, but not the output biases.
std::size_t count_weights(const network::TrainingConfig& config);

// Returns arrays with zero trials: weights_1 as [trial][unit][input], biases_1 as [trial][unit],
// and so on up to weights_out and biases_out.
std::vector<Array> make_empty_weight_arrays(const network::TrainingConfig& config);

void append_trial(std::vector<Array>& arrays, const network::NetworkState& network);

}  // namespace learnsim
