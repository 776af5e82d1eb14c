// Writes summary.json, and reads its list of files. docs/results.md describes its keys.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

#include "host/results/results.h"

namespace learnsim {

inline constexpr const char* kProgramName = "learnsim";

inline constexpr std::int64_t kLatestSummaryFormat = 4;
inline constexpr std::int64_t kLastFormatWithoutIntervals = 3;
// The values of `format_version` that are written if Results::has_legacy_format is true.
inline constexpr std::int64_t kLegacyCompleteRunFormat = 1;
inline constexpr std::int64_t kLegacyPartialRunFormat = 2;  // a partial result or a shard

// `files` lists every file that the run writes, so that a later run knows which ones it may
// replace.
std::string format_summary_json(const Results& results, std::span<const std::string> files);

// Returns the `files` list of a summary.json, or an empty list unless learnsim wrote it.
std::vector<std::string> read_listed_files(std::istream& summary);

}  // namespace learnsim
