#include "host/study/model_registry.h"

#include <algorithm>
#include <array>
#include <vector>

#include "host/models/custom/model_type.h"
#include "host/models/linear/model_type.h"
#include "host/models/network/model_type.h"

namespace learnsim {

std::span<const ModelType* const> list_model_types() {
  static const std::array types = {&get_linear_model_type(), &get_network_model_type(),
                                   &get_custom_model_type()};
  return types;
}

std::span<const Schema> get_schemas() {
  static const std::vector<Schema> all_schemas = [] {
    std::vector<Schema> list;
    for (const ModelType* type : list_model_types()) list.push_back(type->make_schema());
    return list;
  }();
  return all_schemas;
}

const ModelType& get_model_type(std::string_view name) {
  const auto match = std::ranges::find(get_schemas(), name, &Schema::model);
  return *list_model_types()[match == get_schemas().end() ? 0 : match - get_schemas().begin()];
}

Table find_legacy_defaults(const Table& stored) {
  Table defaults;
  for (const ModelType* type : list_model_types()) {
    defaults.append_range(type->get_legacy_defaults(stored));
  }
  return defaults;
}

bool is_changed_by_new_default(const Table& stored, std::string_view key) {
  return std::ranges::any_of(list_model_types(), [&](const ModelType* type) {
    return find_value(type->get_legacy_defaults(stored), key) != nullptr &&
           type->is_changed_by_new_default(stored, key);
  });
}

}  // namespace learnsim
