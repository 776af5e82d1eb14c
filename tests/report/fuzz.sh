#!/usr/bin/env bash
# tests/report/fuzz.sh SECONDS BUILD_DIRECTORY: fuzzes the reader of stored results.
set -euo pipefail
# shellcheck source=../tests/fuzz_common.sh
source "$(dirname "$0")/../fuzz_common.sh"

for sample in "$root"/tests/report/stored/*; do
  for file in "$sample"/*; do
    printf '\n@@%s\n' "${file##*/}"
    cat "$file"
  done >"$work/seeds/${sample##*/}"
done
run_fuzzer "$root"/tests/report/fuzz_results.cpp "$root"/host/{io,plot,report,results}/*.cpp \
  "$root"/host/models/linear/figures.cpp "$root"/host/models/network/figures/*.cpp \
  "$root"/host/datasets/{byte_reader,npy,raw_array}.cpp
