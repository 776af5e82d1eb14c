#!/usr/bin/env bash
# Fuzzes the IDX, CSV, .npy and .npz readers under AddressSanitizer and UndefinedBehaviorSanitizer,
# for SECONDS each. Needs Debian's clang-22 and libclang-rt-22-dev and the build dependencies.
# An input that fails is saved in the current directory.
set -euo pipefail

if [[ $# -ne 1 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 SECONDS" >&2
  exit 2
fi
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# One translation unit parses the standard headers only once.
printf '#include "%s"\n' "$root"/tests/datasets/fuzz_datasets.cpp "$root"/host/base/*.cpp \
  "$root"/host/datasets/{arrays,assemble,byte_reader,csv_rows,csv_table,features,idx_discovery}.cpp \
  "$root"/host/datasets/{idx,labels,normalization,npy,raw_array,table}.cpp >"$work/all.cpp"
clang++-22 -std=c++23 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
  -D_GLIBCXX_ASSERTIONS -I "$root" "$work/all.cpp" -lcrypto -lcsv -lfmt -lz -lzip -o "$work/fuzz"

mkdir "$work"/{idx,csv,npy,npz}
printf '\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x03abcdefghijkl' >"$work/idx/images"
printf '\0\0\x08\x02\0\0\0\x05\0\0\0\x03ab0cd0ef1gh1ij1' >"$work/idx/matrix"
printf '\0\0\x08\x01\0\0\0\x04\0\x01\x02\xff' >"$work/idx/byte-labels"
printf '\0\0\x0b\x02\0\0\0\x01\0\0\0\x02\0\x01\0\0' >"$work/idx/one-hot"
printf '\0\0\x0d\x01\0\0\0\x01\x3f\x80\0\0' >"$work/idx/float-labels"
printf '\n<html>' >"$work/idx/page"
printf 'a,b,label\n1.5,2,x\n3,4e2,x\n5,6,"y"\n7,-8,y\n' >"$work/csv/header"
printf '\xef\xbb\xbfTitle;;\r\n\r\n1,5;2;0\r\n3;4;0\r\n5;6;1\r\n7;8;1\r\n' >"$work/csv/spreadsheet"
printf 'id\t0\t1\t2\t3\n1\t1\t2\t3\t-1\n2\t1\t0\t3\t-1\n3\t0\t2\t3\t1\n4\t1\t2\t9\t1\n' >"$work/csv/ids"
gzip --keep --no-name "$work"/{idx,csv}/*

write_npy() { # NAME TYPE FORTRAN_ORDER SHAPE ELEMENTS
  printf '\x93NUMPY\x01\0\x46\0%-70s%b' "{'descr': '$2', 'fortran_order': $3, 'shape': ($4), }" "$5" \
    >"$work/npy/$1.npy"
}
write_npy x '|u1' False '4, 3' 'ab0cd0ef1gh1'
write_npy y '<U1' False '4,' 'a\0\0\0a\0\0\0b\0\0\0b\0\0\0'
write_npy x_train '>f2' True '4, 2' '<0<1=2=3<\0<\0@\0@\0'
write_npy y_train '|b1' False '4, 2' '\0\x01\0\x01\x01\0\x01\0'
cp "$work/npy/x_train.npy" "$work/npy/x_test.npy"
cp "$work/npy/y_train.npy" "$work/npy/y_test.npy"
(cd "$work/npy" && cmake -E tar cf ../npz/table --format=zip x.npy &&
  cmake -E tar cf ../npz/pair --format=zip x.npy y.npy &&
  cmake -E tar cf ../npz/splits --format=zip {x,y}_{train,test}.npy)

# A 4096-byte input decompresses to under 8 MB, which is under 64 MB as doubles. An allocation above
# -malloc_limit_mb therefore means that a reader trusted an unvalidated size in a header.
for format in idx csv npy npz; do
  echo "$format"
  LEARNSIM_FUZZ_FORMAT=$format "$work/fuzz" -max_total_time="$1" -max_len=4096 -malloc_limit_mb=64 \
    -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1 "$work/$format"
done
