// Sequential, cancellable reading of decompressed bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/datasets/raw_array.h"

struct gzFile_s;

namespace learnsim {

class ByteReader {
 public:
  static constexpr size_t kChunkBytes = size_t{1} << 18;

  // `origin` is the name of the data in error messages.
  ByteReader(std::string origin, LoadPoll poll)
      : origin_(std::move(origin)), poll_(std::move(poll)) {}
  virtual ~ByteReader() = default;

  const std::string& get_origin() const { return origin_; }

  // Returns fewer than `size` bytes only at the end of the data. Memory is allocated as bytes are
  // read, so an overstated `size` is harmless.
  std::vector<uint8_t> read_up_to(size_t size);

  // Fills array.storage according to its type and shape, and requires the data to end there.
  void read_elements(RawArray& array);

  // Throws an InputError whose message is the origin, a space and `cause`.
  [[noreturn]] void throw_input_error(std::string_view cause) const;

 protected:
  // Returns fewer bytes than the buffer holds only where the data ends.
  virtual size_t read_chunk(std::span<uint8_t> buffer) = 0;
  // How many bytes are safe to reserve before any have been read.
  virtual size_t get_size_hint() const = 0;

 private:
  std::string origin_;
  LoadPoll poll_;
};

// A file, with or without gzip compression.
class FileReader : public ByteReader {
 public:
  FileReader(const std::filesystem::path& path, std::string origin, LoadPoll poll);

  size_t get_file_size() const { return file_size_; }
  size_t get_file_offset() const;  // the number of compressed bytes consumed so far
  bool is_truncated() const;       // whether the gzip stream ended prematurely

 protected:
  size_t read_chunk(std::span<uint8_t> buffer) override;
  size_t get_size_hint() const override;

 private:
  int get_status() const;

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  size_t file_size_ = 0;
};

}  // namespace learnsim
