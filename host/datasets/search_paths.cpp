#include "host/datasets/search_paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <system_error>
#include <utility>

#include "host/base/errors.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSystemDatasetDirectory = "/usr/share/datasets";

std::string get_environment_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Returns parent / name first, then other spellings of `name`, such as torchvision's MNIST and
// FashionMNIST.
std::vector<fs::path> find_directories_by_name(const fs::path& parent, const std::string& name) {
  if (parent.empty()) return {};
  std::vector<fs::path> directories = {parent / name};
  std::error_code error;
  for (fs::directory_iterator it(parent, error), end; it != end; it.increment(error)) {
    const std::string entry_name = it->path().filename();
    if (entry_name != name && normalize_name(entry_name) == normalize_name(name))
      directories.push_back(it->path());
  }
  std::sort(directories.begin() + 1, directories.end());
  return directories;
}

}  // namespace

fs::path expand_home(std::string_view path) {
  const std::string home = get_environment_or_empty("HOME");
  if (home.empty() || (path != "~" && !path.starts_with("~/"))) return path;
  return home + std::string(path.substr(1));
}

fs::path get_user_cache_directory() {
  const fs::path cache = expand_home(get_environment_or_empty("XDG_CACHE_HOME"));
  if (cache.is_absolute()) return cache / "learnsim";
  const fs::path home = get_environment_or_empty("HOME");
  return home.empty() ? home : home / ".cache" / "learnsim";
}

std::optional<IdxFileSet> find_installed_files(const ManifestEntry& entry) {
  for (const fs::path& parent : {expand_home(get_environment_or_empty("LEARNSIM_DATA")),
                                 get_user_cache_directory(), fs::path(kSystemDatasetDirectory)}) {
    for (const fs::path& directory : find_directories_by_name(parent, entry.name)) {
      for (IdxFileSet& file_set : find_idx_file_sets(directory)) {
        if (file_set.is_complete()) return std::move(file_set);
      }
    }
  }
  return std::nullopt;
}

IdxFileSet find_cached_files(const ManifestEntry& entry) {
  const fs::path cache = get_user_cache_directory();
  if (cache.empty()) {
    throw MachineError(
        fmt::format("there is no cache to download {0} into. Set HOME or "
                    "XDG_CACHE_HOME, or put its files in $LEARNSIM_DATA/{0}",
                    entry.name));
  }
  for (IdxFileSet& file_set : find_idx_file_sets(cache / entry.name, 0)) {
    if (file_set.prefix.empty()) return std::move(file_set);
  }
  return {cache / entry.name, "", {}};
}

std::optional<fs::path> find_ca_bundle() {
  if (std::string configured_path = get_environment_or_empty("SSL_CERT_FILE");
      !configured_path.empty())
    return configured_path;
  std::error_code ignored;
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {  // Debian, Red Hat and SUSE
    if (fs::exists(file, ignored)) return file;
  }
  return std::nullopt;
}

std::vector<std::string> get_mirror_urls(const ManifestEntry& entry) {
  std::string list = get_environment_or_empty("LEARNSIM_MIRROR");
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  std::vector<std::string> mirrors;
  for (std::string mirror; words >> mirror;) mirrors.push_back(mirror);
  return mirrors.empty() ? entry.mirrors : mirrors;
}

}  // namespace learnsim
