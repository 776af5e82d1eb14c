// The custom model: one trial in the user's NumPy code, compiled to a kernel.
#pragma once

#include "host/models/model_type.h"

namespace learnsim {

const ModelType& get_custom_model_type();

}  // namespace learnsim
