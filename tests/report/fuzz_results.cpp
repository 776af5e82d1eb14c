// A libFuzzer target: stored results are either rejected with an InputError, or safe to draw and to
// store again. An input is a concatenation of files, each preceded by a line "@@NAME".
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>

#include "host/base/errors.h"
#include "host/io/read_results.h"
#include "host/io/result_files.h"
#include "host/report/terminal_table.h"

namespace learnsim {
namespace {

std::optional<std::string> extract_file(std::string_view input, const std::string& name) {
  const std::string heading = "@@" + name + "\n";
  const std::size_t start = input.find(heading);
  if (start == std::string_view::npos) return std::nullopt;
  input.remove_prefix(start + heading.size());
  return std::string(input.substr(0, input.find("\n@@")));
}

void exercise_results(std::string_view input) {
  Results results;
  try {
    results =
        read_results([&](const std::string& name) { return extract_file(input, name); }, "origin");
  } catch (const InputError& error) {
    if (!std::string_view(error.what()).starts_with("origin/")) std::abort();
    return;
  }
  format_summary_table(results);
  std::map<std::string, std::string> files;
  make_result_files(
      results, [&](const std::string& name, std::string_view content) { files[name] = content; });
  read_results([&](const std::string& name) { return files.at(name); });
}

}  // namespace
}  // namespace learnsim

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  learnsim::exercise_results({reinterpret_cast<const char*>(data), size});
  return 0;
}
