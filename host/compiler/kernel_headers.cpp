#include "host/compiler/kernel_headers.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "kernels/common/assert.h"

namespace learnsim::compiler {
namespace {

void append_header(std::string_view path, std::set<std::string_view>& appended_paths,
                   std::string& text) {
  constexpr std::string_view kQuotedInclude = "#include \"";
  if (!appended_paths.insert(path).second) return;
  const auto header = std::ranges::find(get_kernel_headers(), path, &EmbeddedFile::name);
  LEARNSIM_EXPECT(header != get_kernel_headers().end());  // host/CMakeLists.txt lists them
  for (const auto range : header->text | std::views::split('\n')) {
    std::string_view line(range);
    if (line.starts_with(kQuotedInclude)) {
      line.remove_prefix(kQuotedInclude.size());
      append_header(line.substr(0, line.find('"')), appended_paths, text);
    } else if (!line.starts_with("#include") && line != "#pragma once") {
      text.append(line).push_back('\n');
    }
  }
}

}  // namespace

std::string concatenate_headers(std::span<const std::string_view> paths) {
  std::set<std::string_view> appended_paths;
  std::string text;
  for (const std::string_view path : paths) append_header(path, appended_paths, text);
  return text;
}

}  // namespace learnsim::compiler
