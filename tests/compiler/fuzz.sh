#!/usr/bin/env bash
# tests/compiler/fuzz.sh SECONDS BUILD_DIRECTORY: fuzzes the reader of the IR and the code generator.
set -euo pipefail
# shellcheck source=../tests/fuzz_common.sh
source "$(dirname "$0")/../fuzz_common.sh"

/usr/bin/python3 -B "$root/tests/compiler/write_fuzz_seeds.py" "$work/seeds"
# One translation unit compiles several times faster than its files do separately.
printf '#include "%s"\n' "$root"/host/compiler/*.cpp >"$work/compiler.cpp"
# Without these flags, an input takes over 0.1 s.
extra_compile_flags=(-O1 -fno-sanitize-coverage=trace-cmp)
run_fuzzer "$root/tests/compiler/fuzz_program.cpp" "$work/compiler.cpp"
