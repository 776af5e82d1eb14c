// A run that replaces another keeps its checkpoint and partial results in a staging directory
// inside the output directory until it has finished: `unfinished`, or else `unfinished-N`. A marker
// file identifies such a directory. A directory with such a name but no marker file is not a
// staging directory.
#pragma once

#include <filesystem>
#include <vector>

namespace learnsim {

// The first staging directory's name. Releases up to 0.2 used only this name, with no marker.
inline constexpr const char* kStagingName = "unfinished";

// Returns the staging directories in `output_directory`, newest first.
std::vector<std::filesystem::path> list_staging_directories(
    const std::filesystem::path& output_directory);

// Returns a path for a new staging directory. It does not exist yet, and list_staging_directories()
// will list it as the newest.
std::filesystem::path choose_staging_directory(const std::filesystem::path& output_directory);

// The directories that hold a checkpoint, newest first: the staging directories, then
// `output_directory`.
std::vector<std::filesystem::path> list_checkpoint_directories(
    const std::filesystem::path& output_directory);

}  // namespace learnsim
