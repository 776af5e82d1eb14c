#include "host/runs/staging.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <functional>
#include <map>
#include <ranges>

#include "host/io/output_directory.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

std::string format_staging_name(std::uint64_t number) {
  return number == 1 ? kStagingName : fmt::format("{}-{}", kStagingName, number);
}

std::map<std::uint64_t, fs::path> find_staging_directories(const fs::path& output_directory) {
  std::map<std::uint64_t, fs::path> by_number;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(output_directory, ignored)) {
    const std::string name = entry.path().filename();
    std::uint32_t number = 1;
    std::from_chars(name.data() + name.rfind('-') + 1, name.data() + name.size(), number);
    if (name == format_staging_name(number) && !entry.is_symlink() &&
        has_staging_marker(entry.path())) {
      by_number[number] = entry.path();
    }
  }
  return by_number;
}

}  // namespace

std::vector<fs::path> list_staging_directories(const fs::path& output_directory) {
  const auto by_number = find_staging_directories(output_directory);
  return by_number | std::views::values | std::views::reverse | std::ranges::to<std::vector>();
}

fs::path choose_staging_directory(const fs::path& output_directory) {
  const auto by_number = find_staging_directories(output_directory);
  for (std::uint64_t number = by_number.empty() ? 1 : by_number.rbegin()->first + 1;; ++number) {
    fs::path path = output_directory / format_staging_name(number);
    if (!fs::exists(fs::symlink_status(path))) return path;
  }
}

std::vector<fs::path> list_checkpoint_directories(const fs::path& output_directory) {
  std::vector<fs::path> directories = list_staging_directories(output_directory);
  directories.push_back(output_directory);
  std::erase_if(directories, std::not_fn(has_checkpoint));
  return directories;
}

}  // namespace learnsim
