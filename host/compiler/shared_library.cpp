// Runs the system's C++ compiler and loads the resulting shared library. MachineError reports a
// failure of the environment, not of the input.
#include "host/compiler/shared_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <system_error>

#include "host/base/atomic_file.h"
#include "host/base/errors.h"
#include "host/base/shell.h"
#include "host/base/subprocess.h"
#include "host/compiler/cache.h"

namespace learnsim::compiler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInstallHint =
    "Custom models need GCC 12 or later, or Clang: install g++, or name a compiler in CXX";

// A directory that only this user can access, removed with its contents on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string name = fs::absolute(fs::temp_directory_path()) / "learnsim-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category());
    path_ = name;
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& get_path() const { return path_; }

  fs::path write_file(const char* name, std::string_view content) const {
    FileDescriptor(path_ / name, O_WRONLY | O_CREAT | O_EXCL).write_all(content);
    return path_ / name;
  }

 private:
  fs::path path_;
};

// CXX may be a path with spaces, or several words such as "ccache g++".
std::vector<std::string> get_compiler_command() {
  const char* variable = std::getenv("CXX");
  const std::string text = variable != nullptr ? variable : "";
  if (text.contains('/') && access(text.c_str(), X_OK) == 0) return {text};
  std::istringstream stream(text);
  std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  if (words.empty()) words.emplace_back("c++");
  return words;
}

SubprocessResult run_compiler(const std::vector<std::string>& arguments,
                              const std::vector<std::string>& environment, const Poll& poll) {
  try {
    return run_subprocess(arguments, environment, poll);
  } catch (const std::system_error& error) {
    throw MachineError(fmt::format("cannot run the C++ compiler {}: {}. {}",
                                   quote_shell_word(arguments.front()), error.code().message(),
                                   kInstallHint));
  }
}

[[noreturn]] void throw_compiler_failure(const SubprocessResult& result) {
  constexpr std::size_t kMaxOutputLength = 2000;
  const std::string_view output = std::string_view(result.output).substr(0, kMaxOutputLength);
  throw MachineError(fmt::format(
      "the C++ compiler {} failed{}. {}.{}{}", join_shell_words(get_compiler_command()),
      result.exit_status ? fmt::format(" with exit status {}", *result.exit_status) : "",
      kInstallHint, output.empty() ? "" : " Its output begins:\n", output));
}

// The compiler is asked, because the file on PATH is often a wrapper that outlives an upgrade.
std::string query_compiler_version(std::vector<std::string> command, const Poll& poll) {
  command.emplace_back("--version");
  const SubprocessResult result = run_compiler(command, {"LC_ALL=C"}, poll);
  if (result.exit_status.value_or(0) != 0) throw_compiler_failure(result);
  return result.output;
}

std::string compile_library(std::vector<std::string> command, const std::string& source,
                            const Poll& poll) try {
  const TemporaryDirectory directory;
  const fs::path library = directory.get_path() / "model.so";
  command.append_range(std::vector<std::string>{directory.write_file("model.cpp", source), "-o",
                                                library, "-lm", "-lc", "-lgcc"});
  // TMPDIR makes the intermediate files of a killed compiler disappear with the directory.
  const SubprocessResult result =
      run_compiler(command, {"TMPDIR=" + directory.get_path().string()}, poll);
  if (result.exit_status.value_or(0) != 0 || !fs::exists(library)) throw_compiler_failure(result);
  return FileDescriptor(library, O_RDONLY).read_all();
} catch (const std::system_error& error) {
  throw MachineError(fmt::format(
      "cannot write the compiler's temporary files: {}. Name a writable directory in TMPDIR",
      error.code().message()));
}

// A copy in memory loads even if the cache is mounted noexec, and survives the entry's eviction.
void* open_library_in_memory(const std::string& library) {
  const FileDescriptor file(memfd_create("learnsim-model", MFD_CLOEXEC));
  file.write_all(library);
  // dlopen() identifies a library by its path, and descriptor numbers are reused. The bits of a
  // counter, as redundant path components, make each path unique.
  static std::atomic<std::uint64_t> library_count = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = ++library_count; bits != 0; bits >>= 1)
    path += (bits & 1) != 0 ? "./" : "/";
  return dlopen((path + std::to_string(file.get_fd())).c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

std::string build_shared_library(const std::string& source, const CompilerFlags& flags,
                                 const Poll& poll) {
  std::vector<std::string> command = get_compiler_command();
  const std::string version = query_compiler_version(command, poll);
  // -nostdlib shortens the link, and avoids a dependency on the compiler's libstdc++.
  command.append_range(std::vector<std::string>{"-std=c++17", "-w", "-pipe", "-fPIC", "-shared",
                                                "-nostdlib", "-fno-exceptions", "-fno-rtti",
                                                "-fno-threadsafe-statics"});
  command.append_range(flags.common);
  if (!version.contains("clang")) command.append_range(flags.gcc_only);
  const std::string key = fmt::format("{}\nglibc {}\n{}\n{}", version, gnu_get_libc_version(),
                                      join_shell_words(command), source);
  return get_or_compile(key, [&] { return compile_library(command, source, poll); }, poll);
}

void* load_library_symbol(const std::string& library, const char* symbol_name) try {
  void* handle = open_library_in_memory(library);
  if (handle == nullptr) {  // /proc may be missing, or a policy may forbid executable memory files
    const TemporaryDirectory directory;
    handle = dlopen(directory.write_file("model.so", library).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr)
      throw MachineError(fmt::format("cannot load the compiled model: {}", dlerror()));
  }
  void* address = dlsym(handle, symbol_name);
  if (address == nullptr)
    throw MachineError(fmt::format("the compiled model does not define {}", symbol_name));
  return address;
} catch (const std::system_error& error) {
  throw MachineError(fmt::format("cannot load the compiled model: {}", error.code().message()));
}

}  // namespace learnsim::compiler
