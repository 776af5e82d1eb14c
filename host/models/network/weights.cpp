#include "host/models/network/weights.h"

#include <span>
#include <string>

namespace learnsim {
namespace {

void append_row(Array& array, std::span<const float> values) {
  std::get<std::vector<float>>(array.values).append_range(values);
  ++array.shape.front();
}

}  // namespace

std::size_t count_weights(const network::TrainingConfig& config) {
  std::size_t count = 0;
  std::size_t input_count = config.inputs.get_input_count();
  for (const std::size_t unit_count : config.hidden_widths) {
    count += (input_count + 1) * unit_count;
    input_count = unit_count;
  }
  return count + input_count * config.output_count;
}

std::vector<Array> make_empty_weight_arrays(const network::TrainingConfig& config) {
  std::vector<Array> arrays;
  std::size_t input_count = config.inputs.get_input_count();
  const auto add_layer = [&](const std::string& name, std::size_t unit_count) {
    arrays.push_back({"weights_" + name, {0, unit_count, input_count}, std::vector<float>()});
    arrays.push_back({"biases_" + name, {0, unit_count}, std::vector<float>()});
    input_count = unit_count;
  };
  for (int layer = 0; const int unit_count : config.hidden_widths)
    add_layer(std::to_string(++layer), unit_count);
  add_layer("out", config.output_count);
  return arrays;
}

void append_trial(std::vector<Array>& arrays, const network::NetworkState& network) {
  std::span<const float> remaining_weights = network.weights;
  const std::size_t output_index = arrays.size() - 2;
  for (std::size_t layer = 0; layer < output_index; layer += 2) {
    const std::size_t unit_count = arrays[layer].shape[1];
    const std::size_t input_count = arrays[layer].shape[2];
    std::vector<float> transposed(unit_count * input_count);
    for (std::size_t index = 0; index < transposed.size(); ++index) {
      transposed[index] = remaining_weights[index % input_count * unit_count + index / input_count];
    }
    append_row(arrays[layer], transposed);
    append_row(arrays[layer + 1], remaining_weights.subspan(unit_count * input_count, unit_count));
    remaining_weights = remaining_weights.subspan(unit_count * (input_count + 1));
  }
  append_row(arrays[output_index], remaining_weights);
  append_row(arrays[output_index + 1], network.output_biases);
}

}  // namespace learnsim
