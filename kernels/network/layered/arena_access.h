// Operations on the arenas of all of a back end's trials. An arena is the memory that holds a
// trial's arrays.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/network/layered/backend.h"

namespace learnsim::network {

inline std::span<const Layer> list_hidden_layers(const ArenaLayout& layout) {
  return {layout.layers.data(), static_cast<std::size_t>(layout.layers.back().index)};
}

// Calls body(variant) for each variant, with the back end restricted to that variant's trials.
template <class Backend, class Body>
void for_each_variant(Backend& backend, const Body& body) {
  if constexpr (MultiVariantBackend<Backend>) {
    backend.for_each_variant(body);
  } else {
    body(0);
  }
}

template <class Op, class Backend, class... Arguments>
void launch_over_weights(Backend& backend, const ArenaLayout& layout,
                         const Arguments&... arguments) {
  for (const Layer& layer : layout.layers)
    backend.parallel_for_2d(Op{layer.weights, arguments...}, layer.bias_index + 1,
                            layer.unit_count);
}

// Returns [trial][unit], with units indexed consecutively across the hidden layers.
template <class Backend, class T>
std::vector<T> gather_unit_arrays(Backend& backend, const ArenaLayout& layout,
                                  ArenaOffset<T> Layer::* arena_offset, int first_trial,
                                  std::ptrdiff_t trial_count) {
  std::ptrdiff_t hidden_unit_count = 0;
  for (const Layer& layer : list_hidden_layers(layout)) hidden_unit_count += layer.unit_count;
  std::vector<T> gathered(trial_count * hidden_unit_count);
  for (T* destination = gathered.data(); const Layer& layer : list_hidden_layers(layout)) {
    const std::vector<T> layer_values =
        backend.copy_to_host(layer.*arena_offset, layer.unit_count, first_trial, trial_count);
    for (std::ptrdiff_t trial = 0; trial < trial_count; ++trial) {
      std::copy_n(&layer_values[trial * layer.unit_count], layer.unit_count,
                  destination + trial * hidden_unit_count);
    }
    destination += layer.unit_count;
  }
  return gathered;
}

template <class Backend>
NetworkState read_network_state(Backend& backend, const ArenaLayout& layout, int trial) {
  const auto read_canonical = [&](std::ptrdiff_t state_offset) {
    const ArenaOffset<float> arena_offset = {state_offset * std::ptrdiff_t{sizeof(float)}};
    return to_canonical_order(layout,
                              backend.copy_to_host(arena_offset, layout.parameter_count, trial, 1));
  };
  NetworkState network = {read_canonical(0),
                          {},
                          gather_unit_arrays(backend, layout, &Layer::unit_values, trial, 1),
                          gather_unit_arrays(backend, layout, &Layer::usage_counts, trial, 1),
                          backend.copy_to_host(layout.detector, 1, trial, 1).front()};
  network.online_scores = backend.copy_to_host(layout.online_scores, 1, trial, 1).front();
  const int output_count = layout.layers.back().unit_count;
  network.output_biases.assign(network.weights.end() - output_count, network.weights.end());
  network.weights.resize(network.weights.size() - output_count);
  for (const std::ptrdiff_t state_offset : get_state_offsets(layout))
    network.parameter_state.push_back(read_canonical(state_offset));
  return network;
}

}  // namespace learnsim::network
