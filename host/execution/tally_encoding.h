// Serializes a tally (the accumulated statistics of finished trials) for checkpoints, shards and
// MPI messages. Every later release must be able to read each format version.
//
// The bytes are the following Protocol Buffers message. Fields appear in ascending order of field
// number. Every non-repeated field is present, even if it is 0, and no other fields are allowed.
//
//   message Tally {
//     uint64 version = 1;
//     uint64 seed = 2;
//     uint64 nanoseconds = 3;
//     repeated string devices = 4;    // ascending
//     repeated Variant variants = 5;  // every variant, in the experiment's order
//     repeated Column columns = 6;    // of each variant with trials: its values, then differences
//     repeated string libraries = 7;  // the name and then the version of each CUDA library
//     repeated bytes snapshots = 8;   // for each, a Snapshot and then its state in parts of 1 GiB
//   }
//   message Variant {
//     uint64 columns = 1;                 // the number of value columns
//     uint64 differences = 2;             // the number of paired-difference columns
//     repeated uint64 done = 3 [packed];  // [first, end) of each completed trial range, ascending
//     bytes saved = 4;  // for each saved trial in turn, its records as doubles and then each array
//                       // of its weights, all little-endian
//   }
//   message Column {
//     repeated uint64 specials = 1 [packed];  // the count of each statistics::SpecialBucket
//     // The remaining fields describe the regular values, and are absent if there are none.
//     double min = 2;
//     double max = 3;
//     Integer sum = 4;      // in units of 2^-1075
//     Integer squares = 5;  // in units of 2^-2150
//     uint64 shift = 6;     // the number of low bits dropped from the histogram's bucket keys
//     // For each bucket in ascending order, 2 × gap + (count > 1), and then count if it is over 1.
//     // The gaps up to a bucket add up to its key >> shift; see kernels/statistics/bucket.h.
//     repeated uint64 buckets = 7 [packed];
//   }
//   message Snapshot {  // see snapshot_store.h and state_encoding.h
//     repeated uint64 variants = 1 [packed];
//     uint64 first = 2;  // the trials are [first, end)
//     uint64 end = 3;
//     uint64 finished = 4;
//     double trial_steps = 5;
//     string device = 6;
//     string source_hash = 7;
//     uint64 state_size = 8;
//   }
//   message Integer {  // ± the sum of words[i] × 2^(64 (first + i))
//     uint64 negative = 1;
//     uint64 first = 2;
//     repeated fixed64 words = 3 [packed];
//   }
//
// That is format version 3. Version 2 has no snapshots. Version 1 also lacks the last element of
// `specials`. It lacks the differences of the column pairs for which Ensemble::is_aligned() is
// false; these are read as missing. See also Column::duplicate_of.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "host/execution/tally.h"

namespace learnsim {

// Tallies with the same trials, snapshots, time and devices serialize to the same bytes.
std::string serialize_tally(const Tally& tally, int thread_count = 1);

// For any input, either throws InputError or returns a tally that is safe to merge, extend and
// summarize. The error message is a clause with no file name, such as "its statistics contradict
// each other". This detects neither a corrupted value nor another experiment with the same shape
// and seed, so the caller must store a checksum and the settings with the bytes.
//
// `variant_indices` has the distinct index in `ensemble` of each stored variant, and the other
// variants get no trials. If it is empty, the stored variants are those of `ensemble`.
Tally deserialize_tally(std::string_view bytes, const Ensemble& ensemble,
                        std::span<const std::size_t> variant_indices = {});

}  // namespace learnsim
