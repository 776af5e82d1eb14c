# Builds a libFuzzer program from some instrumented sources and a release build's libraries.
# shellcheck shell=bash

if [[ $# -ne 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 SECONDS BUILD_DIRECTORY" >&2
  exit 2
fi
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
seconds=$1
build=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/seeds"
extra_compile_flags=()

# run_fuzzer SOURCE...: fuzzes from the inputs in $work/seeds. The libraries hold unity objects,
# which define the instrumented functions again; the linker keeps the first definition.
run_fuzzer() {
  local libraries compile=(clang++-22 -std=c++23 -g1 '-fsanitize=fuzzer,address,undefined'
    -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS "-DSTORED_SAMPLES=\"$root/tests/runs/stored\""
    -I "$root" "${extra_compile_flags[@]}")
  printf '%s\0' "$@" | (cd "$work" && xargs -0 -n 1 -P "$(nproc)" "${compile[@]}" -c)
  find "$root/kernels" -name cuda_stub.cpp -exec cat {} + >"$work/cuda_stubs.cpp"
  mapfile -t libraries < <(ninja -C "$build" -t commands learnsim | tail -n 1 | tr ' ' '\n' |
    grep -E '(\.a|\.so[.0-9]*)$|^-l' | grep -v cuda)
  (cd "$build" && "${compile[@]}" -Wl,--allow-multiple-definition "$work"/*.o \
    "$work/cuda_stubs.cpp" "${libraries[@]}" -o "$work/fuzzer")
  "$work/fuzzer" -max_total_time="$seconds" -malloc_limit_mb=32 -timeout=10 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 "$work/seeds"
}
