// Checks every key of a document and of the overrides against the model's schema.
#pragma once

#include <span>

#include "host/config/document.h"
#include "host/config/experiment.h"
#include "host/config/inputs.h"
#include "host/config/key.h"

namespace learnsim {

// Throws InputError at the first error.
ExperimentInputs validate_document(Document document, std::span<const Override> overrides,
                                   std::span<const Schema> schemas,
                                   const SourceOptions& source_options);

}  // namespace learnsim
