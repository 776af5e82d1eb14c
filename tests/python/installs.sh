#!/usr/bin/env bash
# tests/python/installs.sh [METHOD...]: installs the package into clean virtual environments outside
# the checkout, and runs a preset and a custom model in each. The methods are wheel-cpu,
# git-cpu, wheel-cuda and git-cuda. The git methods install the last commit.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$(realpath "$0")")/../../scripts/common.sh"
(($#)) || set -- wheel-cpu git-cpu wheel-cuda git-cuda
install_packages "${build_packages[@]}" "${python_packages[@]}" ccache
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"
unset PYTHONPATH LD_LIBRARY_PATH LEARNSIM_PYTHON
cp "$root/examples/sign_rule.py" .

# Every build directory is directly below its source directory, so that builds share ccache entries.
export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER:-ccache}
export CMAKE_CUDA_COMPILER_LAUNCHER=ccache CCACHE_NOHASHDIR=1 CUDAARCHS=${CUDAARCHS:-90-real}
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(get_job_count)}

install_wheel() {
  local wheel external_libraries library cuda=OFF
  [[ $2 == cpu ]] || cuda=ON
  wheel=$(CCACHE_BASEDIR=$root CMAKE_ARGS="${CMAKE_ARGS-} -DLEARNSIM_CUDA=$cuda" \
    LEARNSIM_BUILD=$root/build-wheel-$2 "$root/scripts/wheel" "$1")
  run_quietly "$1/bin/pip" install --no-compile "$wheel"
  # Every shared library must be bundled in the wheel or be on the manylinux allowlist.
  local package=("$1"/lib/python*/site-packages/learnsim)
  external_libraries=$(ldd "${package[0]}"/{*.so,learnsim_command} | awk -v venv_prefix="$1/" '
    $2 == "=>" && index($3, venv_prefix) != 1 &&
      $1 !~ /^lib(c|m|mvec|dl|rt|pthread|resolv|util|atomic|z|gcc_s|stdc\+\+)\.so/')
  [[ -z $external_libraries ]] || fail 1 "the wheel loads: $external_libraries"
  # The system's libstdc++ may be older than the compiler's.
  [[ $(objdump -p "${package[0]}"/{*.so,learnsim_command}) != *GLIBCXX* ]] ||
    fail 1 "the wheel needs the compiler's libstdc++"
  # One library of each kind: static, header-only, shared, transitively shared, and not packaged by
  # Debian.
  for library in libblis nlohmann libzip libnghttp2 nanobind ${2#cpu}; do
    compgen -G "${package[0]}-*.dist-info/licenses/$library*" >/dev/null ||
      fail 1 "the wheel has no licence for $library"
  done
  du -h "$wheel"
}

install_git() {
  local cuda_override=()
  # The build finds a CUDA toolkit that is not on the PATH, unless CUDACXX overrides the search.
  [[ $2 == cuda ]] || cuda_override=("CUDACXX=$work_directory/no-nvcc")
  TMPDIR=$work_directory CCACHE_BASEDIR=$work_directory SKBUILD_BUILD_DIR=build \
    run_quietly env "${cuda_override[@]}" "$1/bin/pip" install --no-compile --no-cache-dir \
    "git+file://$root"
}

for method; do
  [[ $method =~ ^(wheel|git)-(cpu|cuda)$ ]] || fail 2 "there is no method named $method"
  echo "-- $method"
  venv=$work_directory/$method
  /usr/bin/python3 -m venv "$venv"
  "install_${method%-*}" "$venv" "${method#*-}"

  devices=$("$venv/bin/learnsim" devices)
  built_device=cuda
  [[ $devices != *"this build has no CUDA"* ]] || built_device=cpu
  [[ $built_device == "${method#*-}" ]] || fail 1 "$method was built for $built_device: $devices"
  "$venv/bin/learnsim" run adaptive-perturbation --check --out "$venv/command"
  "$venv/bin/python" -c '
import sys, learnsim
result = learnsim.run("adaptive-perturbation")
assert {variant["verdict"] for variant in result.summary["variants"]} == {"agrees"}
result.save(sys.argv[1])' "$venv/python"
  cmp "$venv"/{command,python}/curves.csv

  # The command must trace with the environment's interpreter, which is not on the PATH.
  XDG_CACHE_HOME=$venv/cache "$venv/bin/learnsim" run sign_rule.py --trials 100 --out "$venv/file"
  XDG_CACHE_HOME=$venv/cache "$venv/bin/python" -c '
import sys, learnsim
from sign_rule import experiment, init, parameters, record, step
learnsim.run(learnsim.Model(init, step, record, parameters), trials=100, **experiment).save(sys.argv[1])
' "$venv/notebook"
  cmp "$venv"/{file,notebook}/curves.csv
  compgen -G "$venv/lib/python*/site-packages/learnsim/py.typed" >/dev/null
done
