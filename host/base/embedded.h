// A data file that learnsim_embed() in cmake/Embed.cmake compiled into the program.
#pragma once

#include <string_view>

namespace learnsim {

struct EmbeddedFile {
  std::string_view name;  // without directory or extension
  std::string_view text;
};

}  // namespace learnsim
