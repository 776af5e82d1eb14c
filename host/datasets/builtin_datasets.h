// Loads the dataset that a manifest entry describes.
#pragma once

#include "host/datasets/dataset.h"
#include "host/datasets/manifest.h"

namespace learnsim {

// The implementation of load_dataset() for a built-in name.
Dataset load_builtin_dataset(
    const ManifestEntry& entry, const DownloadProgress& progress, const LoadPoll& poll = [] {},
    TargetKind target_kind = TargetKind::kClasses);

}  // namespace learnsim
