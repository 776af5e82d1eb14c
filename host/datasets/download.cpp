#include "host/datasets/download.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <exception>
#include <memory>
#include <random>
#include <system_error>

#include "host/base/errors.h"
#include "host/datasets/search_paths.h"

namespace learnsim {
namespace {

namespace fs = std::filesystem;

constexpr long kConnectTimeoutSeconds = 10;
constexpr long kLowSpeedTimeoutSeconds = 30;
constexpr long kMinBytesPerSecond = 100;
constexpr long kMaxRedirects = 5;

// The download from one mirror failed; another mirror may succeed.
struct MirrorFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The body is buffered in memory until it is complete, so a killed process leaves no partial file.
class HttpTransfer {
 public:
  HttpTransfer(std::string url, std::string_view file, uint64_t max_bytes,
               const DownloadProgress& progress)
      : url_(std::move(url)), file_(file), max_bytes_(max_bytes), progress_(progress) {}

  std::string download_body() {
    const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
    CURL* curl = handle.get();
    if (curl == nullptr) throw MachineError("cannot initialize libcurl: curl_easy_init() failed");
    curl_easy_setopt(curl, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "learnsim");
    if (const auto file = find_ca_bundle()) {
      curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());
    }
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kLowSpeedTimeoutSeconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, kMinBytesPerSecond);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error_buffer_.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &HttpTransfer::on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, progress_ ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &HttpTransfer::on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);

    const CURLcode status = curl_easy_perform(curl);
    if (exception_) std::rethrow_exception(exception_);
    if (status != CURLE_OK) {
      throw MirrorFailure(fmt::format(
          "{}: {}", url_,
          error_buffer_[0] != '\0' ? error_buffer_.data() : curl_easy_strerror(status)));
    }
    return std::move(body_);
  }

 private:
  // An exception must not unwind through libcurl's C frames, so it is stored, and rethrown after
  // libcurl returns.
  template <class Action>
  bool run_catching_exceptions(const Action& action) noexcept {
    try {
      if (!exception_) action();
    } catch (...) {
      exception_ = std::current_exception();
    }
    return !exception_;
  }

  void append(std::string_view data) {
    if (body_.size() + data.size() > max_bytes_) {
      throw MirrorFailure(fmt::format("{} is larger than the limit of {} bytes", url_, max_bytes_));
    }
    body_ += data;
  }

  static size_t on_data(char* data, size_t /*item_size*/, size_t size, void* context) {
    auto& self = *static_cast<HttpTransfer*>(context);
    return self.run_catching_exceptions([&] { self.append({data, size}); }) ? size : 0;
  }

  static int on_progress(void* context, curl_off_t total_bytes, curl_off_t received_bytes,
                         curl_off_t, curl_off_t) {
    auto& self = *static_cast<HttpTransfer*>(context);
    return self.run_catching_exceptions(
               [&] { self.progress_(self.file_, received_bytes, total_bytes); })
               ? 0
               : 1;
  }

  std::string url_;
  std::string_view file_;
  uint64_t max_bytes_;
  const DownloadProgress& progress_;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> error_buffer_{};
  std::exception_ptr exception_;
};

[[noreturn]] void throw_cache_write_error(const fs::path& target_path,
                                          const std::error_code& error) {
  throw MachineError(
      fmt::format("cannot write {}: {}. Free some disk space, or set XDG_CACHE_HOME to "
                  "a directory that you can write to",
                  target_path.string(), error.message()));
}

// A hidden temporary file in the directory of `target`. It is removed unless it is committed.
class StagedDownload {
 public:
  explicit StagedDownload(const fs::path& target)
      : target_(target),
        path_(target.parent_path() / fmt::format(".{}.{}.{:08x}", target.filename().string(),
                                                 getpid(), std::random_device()())) {}
  StagedDownload(const StagedDownload&) = delete;
  StagedDownload& operator=(const StagedDownload&) = delete;
  ~StagedDownload() { std::remove(path_.c_str()); }

  const fs::path& get_path() const { return path_; }

  void write(std::string_view bytes) const {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path_.c_str(), "wbxe"),
                                                     std::fclose);
    if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
        std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) {
      throw_cache_write_error(target_, {errno, std::generic_category()});
    }
  }

  void commit() const {
    std::error_code error;
    fs::rename(path_, target_, error);
    if (error) throw_cache_write_error(target_, error);
  }

 private:
  fs::path target_;
  fs::path path_;
};

std::string get_compressed_name(const ManifestFile& file) { return file.name + ".gz"; }

fs::path download_file(const std::string& mirror, const ManifestFile& file, IdxKind kind,
                       const fs::path& directory, const DownloadProgress& progress) {
  const std::string name = get_compressed_name(file);
  const std::string url = mirror + (mirror.ends_with('/') ? "" : "/") + name;
  // gzip adds under 1% even to random data. The extra 1 MiB lets an HTML error page be received and
  // reported as such.
  const uint64_t max_bytes = file.byte_count + file.byte_count / 100 + (uint64_t{1} << 20);
  const StagedDownload staged_download(directory / name);
  staged_download.write(HttpTransfer(url, name, max_bytes, progress).download_body());
  std::string sha256;
  try {
    sha256 = read_idx(staged_download.get_path(), kind, url).sha256;
  } catch (const InputError& error) {
    throw MirrorFailure(error.what());
  }
  if (sha256 != file.sha256) {
    throw MirrorFailure(fmt::format("{} is not the expected file: its SHA-256 differs", url));
  }
  staged_download.commit();
  return directory / name;
}

[[noreturn]] void throw_download_error(const ManifestEntry& entry, const IdxFileSet& file_set,
                                       std::string_view failures) {
  std::string missing;
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    if (file_set.files[part].empty()) missing += "\n  " + get_compressed_name(entry.files[part]);
  }
  throw MachineError(fmt::format(
      "cannot download {0}:{1}\nGet these files elsewhere and put them, compressed or not, in "
      "{2}:{3}\n"
      "They are published at {4}\nOr put all four in a directory DIR/{0} and set LEARNSIM_DATA=DIR",
      entry.name, failures, file_set.directory.string(), missing,
      fmt::join(entry.mirrors, " and ")));
}

}  // namespace

void download_missing_files(const ManifestEntry& entry, const std::vector<std::string>& mirrors,
                            IdxFileSet& file_set, const DownloadProgress& progress) {
  std::error_code error;
  fs::create_directories(file_set.directory, error);
  if (error) throw_cache_write_error(file_set.directory, error);

  // Kept across files, so that an unreachable mirror times out only once.
  size_t mirror_index = 0;
  for (size_t part = 0; part < kDatasetPartCount; ++part) {
    std::string failures;
    for (size_t attempt_count = 0; file_set.files[part].empty(); ++attempt_count) {
      if (attempt_count == mirrors.size()) throw_download_error(entry, file_set, failures);
      try {
        file_set.files[part] = download_file(mirrors[mirror_index], entry.files[part],
                                             get_idx_kind(part), file_set.directory, progress);
      } catch (const MirrorFailure& failure) {
        failures += fmt::format("\n  {}", failure.what());
        mirror_index = (mirror_index + 1) % mirrors.size();
      }
    }
  }
}

}  // namespace learnsim
