// The list of model types. No other code outside host/models/ refers to a particular model.
#pragma once

#include <span>
#include <string_view>

#include "host/models/model_type.h"
// Defines DatasetCache, which the front ends create and pass to a Study.
#include "host/models/network/prepared_dataset.h"

namespace learnsim {

// The first is the default model.
std::span<const ModelType* const> list_model_types();

// The schema (the accepted configuration keys) of every model, in the order of list_model_types().
std::span<const Schema> get_schemas();

// Returns the default model's type if `name` is not registered, which can happen for a name read
// from stored results.
const ModelType& get_model_type(std::string_view name);

// These forward to ModelType::get_legacy_defaults() and ModelType::is_changed_by_new_default() of
// whichever model recognizes the settings in `stored`.
Table find_legacy_defaults(const Table& stored);
bool is_changed_by_new_default(const Table& stored, std::string_view key);

}  // namespace learnsim
