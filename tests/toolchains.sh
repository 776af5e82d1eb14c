#!/usr/bin/env bash
# tests/toolchains.sh [CHECK...]: builds with versions that the distribution does not have. The
# checks are host-compiler, latest-nvcc, blis-and-mpi and stable-abi. The last two need micromamba.
# shellcheck disable=SC2317  # The checks are called by name.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$(realpath "$0")")/../scripts/common.sh"
(($#)) || set -- host-compiler latest-nvcc blis-and-mpi stable-abi
install_packages "${test_packages[@]}" ccache iproute2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER:-ccache} CCACHE_NOHASHDIR=1
export CCACHE_BASEDIR=$root
build=$root/build-toolchain

configure_fresh() {
  rm -rf "$build"
  configure "$build" "$@"
}

# create_environment NAME PACKAGE...
create_environment() {
  command -v micromamba >/dev/null || fail 3 "this check needs micromamba on the PATH"
  run_quietly micromamba create --yes --prefix "$work/$1" --channel conda-forge "${@:2}"
}

# install_nvcc REQUIREMENT...: installs PyPI's toolkit, and names it in CUDACXX.
install_nvcc() {
  install_python_tools /dev/null
  rm -rf "$work/cuda"
  run_quietly pip install --no-compile --target "$work/cuda" "$@"
  local toolkits=("$work"/cuda/nvidia/cu*/bin/nvcc)
  export CUDACXX=${toolkits[0]}
}

# nvcc 13.0 rejects GCC 16, which is the default compiler.
check_host-compiler() {
  install_nvcc 'cuda-toolkit[cccl,crt,cublas,cudart,curand,nvcc,nvrtc,nvvm]==13.0.*'
  CUDAARCHS=90-virtual configure_fresh
  compile "$build" learnsim_gpu
  rm -rf "$build"
  local output
  ! output=$(CUDAHOSTCXX=$(command -v g++) cmake -S "$root" -B "$build" 2>&1) ||
    fail 1 "a host compiler that nvcc rejects was accepted"
  [[ $output == *CUDAHOSTCXX* && $output == *-DLEARNSIM_CUDA=OFF* ]] || fail 1 "$output"
}

check_latest-nvcc() {
  install_nvcc --requirement "$root/.ci/nvcc-requirements.txt"
  configure_fresh
  local architecture
  for architecture in 100-real 120-real; do
    grep -q "^CMAKE_CUDA_ARCHITECTURES:.*$architecture" "$build/CMakeCache.txt" ||
      fail 1 "the default architectures lack $architecture"
  done
  configure "$build" -DLEARNSIM_WERROR=ON -DCMAKE_CUDA_ARCHITECTURES=120-real
  compile "$build" learnsim
  "$build/learnsim" run fixed-rate --trials 200 --out "$work/latest-nvcc"
}

check_blis-and-mpi() {
  create_environment libraries 'blis>=2' 'openmpi>=5'
  local prefix=$work/libraries
  configure_fresh -DLEARNSIM_CUDA=OFF "-DMPI_HOME=$prefix" \
    "-DBLIS_INCLUDE_DIR=$prefix/include/blis" "-DBLIS_LIBRARY=$prefix/lib/libblis.a"
  compile "$build" learnsim learnsim-mpi
  "$build/learnsim" selftest
  # Open MPI 5 uses loopback only if there is no other interface, hence the network namespace.
  PATH=$prefix/bin:$PATH LEARNSIM_PROGRAM=$build/learnsim \
    unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh \
    /usr/bin/python3 -m pytest -m 'not slow and not emulated' "$root/tests/cli/test_mpi.py"
}

check_stable-abi() {
  create_environment oldest python=3.12 pip
  create_environment latest 'python>=3.13' pip
  rm -rf "$build"
  local wheel
  wheel=$(CMAKE_ARGS=-DLEARNSIM_CUDA=OFF LEARNSIM_BUILD=$build PYTHON=$work/oldest/bin/python \
    "$root/scripts/wheel" "$work")
  [[ $wheel == *-cp312-abi3-* ]] || fail 1 "$wheel is not for the stable ABI"
  run_quietly "$work/latest/bin/python" -m pip install --no-compile "$wheel"
  (cd "$work" && latest/bin/python -c '
import sys, learnsim
assert learnsim.run("fixed-rate", trials=64).summary["experiment"]["trials"] == 64
print(sys.version)')
}

for check; do
  declare -F "check_$check" >/dev/null || fail 2 "no check is named $check"
  echo "-- $check"
  "check_$check"
done
