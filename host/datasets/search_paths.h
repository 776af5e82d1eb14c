// The search paths and mirrors of built-in datasets. All environment variables that affect them are
// read here.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/idx_discovery.h"
#include "host/datasets/manifest.h"

namespace learnsim {

// Replaces a leading "~" in `path` with the home directory.
std::filesystem::path expand_home(std::string_view path);

// Returns learnsim's directory in the user's cache, or an empty path if neither XDG_CACHE_HOME nor
// HOME is usable. The XDG specification says to ignore a relative path.
std::filesystem::path get_user_cache_directory();

// Returns the dataset's first complete file set under $LEARNSIM_DATA, the user's cache directory or
// /usr/share/datasets, searched in that order.
std::optional<IdxFileSet> find_installed_files(const ManifestEntry& entry);

// Returns the dataset's files in the user's cache. Some or all of them may be missing.
IdxFileSet find_cached_files(const ManifestEntry& entry);

// Returns $SSL_CERT_FILE, or else this distribution's CA bundle, if it is at a standard path. The
// libcurl bundled in a Python wheel knows only the path of the distribution that built it.
std::optional<std::filesystem::path> find_ca_bundle();

// Returns the URLs in $LEARNSIM_MIRROR if it is set, or else those in the manifest.
std::vector<std::string> get_mirror_urls(const ManifestEntry& entry);

}  // namespace learnsim
