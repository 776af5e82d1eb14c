#include "host/config/inputs.h"

#include <fmt/format.h>

#include <algorithm>

namespace learnsim {

std::optional<std::size_t> ExperimentInputs::find_key(std::string_view name) const {
  const auto key = std::ranges::find(keys, name, &Key::name);
  if (key == keys.end()) return std::nullopt;
  return key - keys.begin();
}

std::string ExperimentInputs::format_key_name(KeyAddress address) const {
  const std::string_view name = keys[address.key].name;
  return address.phase == 0 ? std::string(name) : fmt::format("phase.{}.{}", address.phase, name);
}

const Assignment* VariantKeys::find_assignment(KeyAddress address) const {
  for (const Assignments* layer : layers) {
    if (const auto match = layer->find(address); match != layer->end()) return &match->second;
  }
  return nullptr;
}

}  // namespace learnsim
