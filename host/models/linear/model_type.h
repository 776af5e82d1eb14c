// The linear model's entry in the model registry.
#pragma once

#include "host/models/model_type.h"

namespace learnsim {

const ModelType& get_linear_model_type();

}  // namespace learnsim
