// The headers of kernels/ that source compiled at run time starts with.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "host/base/embedded.h"

namespace learnsim {

// The name of each is its path, as in an #include directive.
std::span<const EmbeddedFile> get_kernel_headers();

namespace compiler {

// Returns the text of the headers at `paths`, each after the headers of kernels/ that it includes.
// No header is repeated, and directives that include any other header are removed.
std::string concatenate_headers(std::span<const std::string_view> paths);

}  // namespace compiler
}  // namespace learnsim
