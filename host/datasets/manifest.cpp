#include "host/datasets/manifest.h"

#include <toml++/toml.h>

#include <span>

#include "host/base/embedded.h"

namespace learnsim {

std::span<const EmbeddedFile> get_dataset_manifest_files();

namespace {

std::vector<ManifestEntry> parse_manifest(std::string_view text) {
  const toml::table root = toml::parse(text);
  std::vector<ManifestEntry> entries;
  for (const toml::node& node : root.at("dataset").ref<toml::array>()) {
    const toml::node_view table(node);
    ManifestEntry& entry = entries.emplace_back();
    entry.name = table["name"].value<std::string>().value();
    entry.credit = table["credit"].value<std::string>().value();
    for (const toml::node& mirror : table["mirrors"].ref<toml::array>()) {
      entry.mirrors.push_back(mirror.value<std::string>().value());
    }
    for (size_t part = 0; part < kDatasetPartCount; ++part) {
      const auto file = table["files"][part];
      entry.files[part] = {file["name"].value<std::string>().value(),
                           file["bytes"].value<uint64_t>().value(),
                           file["sha256"].value<std::string>().value()};
    }
  }
  return entries;
}

}  // namespace

const std::vector<ManifestEntry>& get_dataset_manifest() {
  static const std::vector<ManifestEntry> entries =
      parse_manifest(get_dataset_manifest_files().front().text);
  return entries;
}

}  // namespace learnsim
