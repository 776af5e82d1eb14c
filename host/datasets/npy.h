// Reads NumPy's .npy and .npz files. Nothing is ever unpickled.
#pragma once

#include <zip.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "host/datasets/arrays.h"
#include "host/datasets/byte_reader.h"

namespace learnsim {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::string_view kNpyExtension = ".npy";

template <auto kRelease>
struct ZipDeleter {
  void operator()(auto* handle) const { kRelease(handle); }
};
using ZipArchive = std::unique_ptr<zip_t, ZipDeleter<zip_discard>>;
using ZipSource = std::unique_ptr<zip_source_t, ZipDeleter<zip_source_free>>;

// Returns null on failure. The archive holds its own counted reference to `source`.
ZipArchive open_zip_archive(const ZipSource& source, int flags);

RawArray read_npy(ByteReader& reader);

// Every failure is an InputError whose message has no file name.
class NpzReader {
 public:
  struct Entry {
    std::string key;           // without ".npy"
    size_t byte_count;         // once decompressed, as the archive declares it
    size_t stored_byte_count;  // the compressed size in the archive
    bool is_compressed;
    bool has_npy_extension;
  };

  static NpzReader open_file(const std::filesystem::path& path);
  // `bytes` must outlive the reader.
  static NpzReader open_memory(std::string_view bytes);

  const std::vector<Entry>& get_entries() const { return entries_; }

  // The array's name is its key. An array that exceeds kMaxDataFileBytes is rejected without being
  // read.
  RawArray read_array(size_t index, const LoadPoll& poll) const;

  // The result refers to this reader, which must outlive it.
  ArraySet get_array_set() const;

 private:
  NpzReader(ZipArchive archive, size_t file_size);

  ZipArchive archive_;
  std::vector<Entry> entries_;
};

}  // namespace learnsim
