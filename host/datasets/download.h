// Downloads the files of a built-in dataset from its mirrors.
#pragma once

#include "host/datasets/dataset.h"
#include "host/datasets/idx_discovery.h"
#include "host/datasets/manifest.h"

namespace learnsim {

// Downloads each file that is missing from `file_set` into `file_set.directory`. A file is renamed
// to its final name only after it is verified and synced, so concurrent processes need no lock.
void download_missing_files(const ManifestEntry& entry, const std::vector<std::string>& mirrors,
                            IdxFileSet& file_set, const DownloadProgress& progress);

}  // namespace learnsim
