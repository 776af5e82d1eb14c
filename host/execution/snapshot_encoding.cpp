#include "host/execution/snapshot_encoding.h"

#include <cmath>
#include <set>
#include <utility>

namespace learnsim {
namespace {

enum SnapshotField : FieldTag {
  kSnapshotVariants = 1,
  kSnapshotFirstTrial,
  kSnapshotEndTrial,
  kSnapshotIsFinished,
  kSnapshotTrialSteps,
  kSnapshotDevice,
  kSnapshotSourceHash,
  kSnapshotStateSize
};

// The length of a Protocol Buffers field has 32 bits.
constexpr std::size_t kMaxStatePartBytes = std::size_t{1} << 30;

void write_snapshot_header(protozero::pbf_writer writer, const Snapshot& snapshot) {
  writer.add_packed_uint64(kSnapshotVariants, snapshot.variants.begin(), snapshot.variants.end());
  writer.add_uint64(kSnapshotFirstTrial, snapshot.trials.first);
  writer.add_uint64(kSnapshotEndTrial, snapshot.trials.end);
  writer.add_uint64(kSnapshotIsFinished, snapshot.is_finished ? 1 : 0);
  writer.add_double(kSnapshotTrialSteps, snapshot.trial_steps);
  writer.add_string(kSnapshotDevice, snapshot.device_name);
  writer.add_string(kSnapshotSourceHash, snapshot.source_hash);
  writer.add_uint64(kSnapshotStateSize, snapshot.state->size());
}

}  // namespace

void write_snapshots(protozero::pbf_writer& writer, FieldTag field, const SnapshotStore& store) {
  constexpr std::size_t kEstimatedHeaderBytes = 4096;
  const std::vector<Snapshot> snapshots = store.list_snapshots();
  std::size_t byte_count = 0;
  for (const Snapshot& snapshot : snapshots)
    byte_count += kEstimatedHeaderBytes + snapshot.state->size();
  writer.reserve(byte_count);
  for (const Snapshot& snapshot : snapshots) {
    write_snapshot_header({writer, field}, snapshot);
    const std::string& state = *snapshot.state;
    for (std::size_t offset = 0; offset < state.size(); offset += kMaxStatePartBytes)
      writer.add_bytes(field, &state[offset], std::min(kMaxStatePartBytes, state.size() - offset));
  }
}

void read_snapshots(MessageReader& message, FieldTag field,
                    std::span<const std::size_t> variant_indices, SnapshotStore& store) {
  while (message.is_at(field)) {
    MessageReader header(message.read_bytes(field));
    Snapshot snapshot;
    for (const std::uint64_t index : header.read_packed_varints(kSnapshotVariants)) {
      require_valid(index < variant_indices.size());
      snapshot.variants.push_back(variant_indices[index]);
    }
    snapshot.trials.first = header.read_uint64(kSnapshotFirstTrial);
    snapshot.trials.end = header.read_uint64(kSnapshotEndTrial, kTrialIndexLimit);
    snapshot.is_finished = header.read_uint64(kSnapshotIsFinished, 1) == 1;
    snapshot.trial_steps = header.read_double(kSnapshotTrialSteps);
    snapshot.device_name = header.read_name(kSnapshotDevice);
    snapshot.source_hash = header.read_name(kSnapshotSourceHash);
    const std::uint64_t state_size = header.read_uint64(kSnapshotStateSize);
    header.require_end();
    const std::size_t variant_count = std::set(std::from_range, snapshot.variants).size();
    require_valid(variant_count > 0 && variant_count == snapshot.variants.size() &&
                  (variant_count == 1 || !snapshot.is_finished) &&
                  snapshot.trials.first < snapshot.trials.end &&
                  std::isfinite(snapshot.trial_steps) && snapshot.trial_steps >= 0);

    std::string state;
    while (state.size() < state_size) state += message.read_bytes(field);
    require_valid(state.size() == state_size);
    snapshot.state = std::make_shared<const std::string>(std::move(state));
    store.add_snapshot(std::move(snapshot));
  }
}

}  // namespace learnsim
