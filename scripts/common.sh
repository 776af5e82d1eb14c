# Package lists and build functions for the other scripts. All of them print to standard error,
# so that a program's output can be redirected.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:/usr/local/cuda/bin

# Debian's and Ubuntu's names. "a|b" accepts either package, and installs a if both are missing.
# The user installs GCC 16 and CMake 4.4. The distribution's g++ is nvcc's host compiler.
build_packages=(
  ca-certificates g++ ninja-build
  libblis-serial-dev libboost-dev libcli11-dev libcsv-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev'
  libfmt-dev libhwy-dev libprotozero-dev libssl-dev libtomlplusplus-dev libzip-dev
  nlohmann-json3-dev zlib1g-dev
)
python_packages=(git python3-dev python3-venv)
test_packages=(
  "${build_packages[@]}" "${python_packages[@]}"
  dataset-fashion-mnist libboost-context-dev libgmock-dev libgtest-dev libopenmpi-dev
  openmpi-bin python3-numpy python3-pytest
)
lint_packages=(clang-format-22 clang-tidy-22 python3-venv shellcheck)
full_packages=(clang-22 libclang-rt-22-dev python3-venv qemu-user)

log_message() { printf '%s\n' "$*" >&2; }

# fail STATUS MESSAGE, with the program's statuses: 2 for bad input, 3 when the machine failed.
fail() {
  log_message "${0##*/}: ${*:2}"
  exit "$1"
}

# Shows a command's output only if it fails.
run_quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  log_message "$output"
  return 1
}

# Without apt the user installs the packages, and CMake reports any that are missing.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local package choices missing=() as_root=()
  for package; do
    IFS='|' read -ra choices <<<"$package"
    grep -qx installed < <(dpkg-query -Wf '${db:Status-Status}\n' "${choices[@]}" 2>/dev/null) ||
      missing+=("${choices[0]}")
  done
  ((${#missing[@]})) || return 0

  local hint="as root, run: apt-get update && apt-get install ${missing[*]}"
  log_message "Installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail 3 "there is no sudo; $hint"
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qy -oDPkg::Lock::Timeout=300)
  # One broken third-party source fails the update, though the lists that matter have arrived.
  run_quietly "${apt[@]}" update || true
  run_quietly "${apt[@]}" install --no-install-recommends --no-remove "${missing[@]}" ||
    fail 3 "could not install the packages; $hint"
}

# Prints the number of build jobs: one per core, limited to one per 2 GB of available memory.
get_job_count() {
  local jobs limit bytes
  bytes=$(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) << 10))
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  jobs=$(nproc)
  if ((jobs > bytes >> 31)); then jobs=$((bytes >> 31)); fi
  echo $((jobs > 0 ? jobs : 1))
}

# configure BUILD_DIRECTORY [CMAKE_OPTION...]. An existing directory keeps its generator.
configure() {
  CMAKE_GENERATOR=Ninja run_quietly cmake -S "$root" -B "$@" --no-warn-unused-cli ||
    fail 3 "could not configure $1"
}

# compile BUILD_DIRECTORY [TARGET...]: prints a line for each build step.
compile() {
  flock "$1" cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(get_job_count)}" \
    ${2:+--target} "${@:2}" 2>&1 </dev/null |
    sed --unbuffered '/Re-checking globbed\|no work to do/d' >&2 || fail 3 "could not build $1"
}

# copy_licenses BUILD DIRECTORY PROGRAM...: the notices of the libraries whose headers the build read,
# which covers those that are linked in, and of those that the programs load.
copy_licenses() {
  local files package toolkit notice
  files=$({ ninja -C "$1" -t deps && ldd "${@:3}"; } | grep -oP ' \K/\S+' | sort -u | xargs realpath -m)
  mkdir -p "$2"
  # dpkg may know /usr/lib's files by their names under /lib. It knows none of the project's own.
  for package in $(sed 'p; s|^/usr||' <<<"$files" | { xargs dpkg-query -S 2>/dev/null || true; } |
    grep -oP '^[^ :,]+(?=[:,])' | sort -u); do
    cp "/usr/share/doc/$package/copyright" "$2/$package.txt" || log_message "No licence is packed for $package"
  done
  # The notices refer to these for the full texts.
  cp -rL /usr/share/common-licenses "$2" || log_message "Without dpkg, add the libraries' licences by hand"
  # A CUDA toolkit from NVIDIA's installer or from pip is in no package.
  toolkit=$(sed -n 's|/bin$||; s|^CUDAToolkit_BIN_DIR:[A-Z]*=||p' "$1/CMakeCache.txt")
  [[ -n $toolkit ]] || return 0
  for notice in "$toolkit"/{EULA.txt,*/nvidia_cuda_runtime-*/licenses/*}; do
    [[ ! -f $notice ]] || cp "$notice" "$2/cuda.txt"
  done
}

# Puts the pinned Python tools of a requirements file on the PATH.
install_python_tools() {
  [[ -x $root/.venv/bin/pip ]] || /usr/bin/python3 -m venv "$root/.venv"
  run_quietly "$root/.venv/bin/pip" install --no-compile --requirement "$1" ||
    fail 3 "could not install $1"
  PATH=$root/.venv/bin:$PATH
}
