// The snapshots of a serialized tally. tally_encoding.h specifies the format.
#pragma once

#include <protozero/pbf_writer.hpp>
#include <span>

#include "host/execution/message_reader.h"
#include "host/execution/snapshot_store.h"

namespace learnsim {

void write_snapshots(protozero::pbf_writer& writer, FieldTag field, const SnapshotStore& store);

// Stored variant k becomes variant_indices[k]. The states are checked only when they are resumed.
void read_snapshots(MessageReader& message, FieldTag field,
                    std::span<const std::size_t> variant_indices, SnapshotStore& store);

}  // namespace learnsim
