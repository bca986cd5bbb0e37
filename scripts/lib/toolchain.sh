# shellcheck shell=bash
# Finds, installs and activates the packages of the environment files. Sourced by the scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${MQGNN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mqgnn}

# One that our CUDA build runs on: of compute capability 7.5 or later, with a driver for CUDA 12.
has_gpu() {
  { nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null || true; } |
    awk -F ', ' '$1 + 0 >= 7.5 && $2 + 0 >= 525 { found = 1 } END { exit !found }'
}

packages() {
  if ((cuda)); then
    grep -v libtorch= "$root/environment.yml"
    grep '^  - ' "$root/environment-cuda.yml"
  else
    cat "$root/environment.yml"
  fi
}

# With 1, the CUDA toolchain and its build folder; with 0, the CPU's.
select_toolchain() {
  cuda=$1
  build=build
  ((cuda == 0)) || build='build-cuda'
  # Named by content, so that checkouts share an environment exactly when they want the same one.
  prefix=$cache/env-$(packages | sha256sum | cut -c1-12)
}

# For building: MQGNN_CUDA decides, or else a GPU.
select_toolchain_for_machine() {
  if [[ ${MQGNN_CUDA:-} == 1 ]] || { [[ ${MQGNN_CUDA:-} != 0 ]] && has_gpu; }; then
    select_toolchain 1
  else
    select_toolchain 0
  fi
}

# For running: MQGNN_CUDA decides, or else the last scripts/build.
select_toolchain_last_built() {
  if [[ -z ${MQGNN_CUDA:-} && -s $root/.last-build ]]; then
    select_toolchain "$(<"$root/.last-build")"
  else
    select_toolchain_for_machine
  fi
}

fail() {
  echo "error: $*" >&2
  exit 1
}

# Prints the comment at the top of script $1, and exits: with 2 unless $2 asked for it.
usage() {
  sed -n '2,/^[^#]/s/^# //p' "$1"
  [[ $2 == -h || $2 == --help ]] && exit 0 || exit 2
}

download_micromamba() {
  local url=https://github.com/mamba-org/micromamba-releases/releases/latest/download
  local file=$cache/micromamba.partial sum
  url=${MQGNN_MICROMAMBA_RELEASE:-$url}/micromamba-linux-64
  curl -fsSL --max-time 300 -o "$file" "$url" &&
    sum=$(curl -fsSL --max-time 60 "$url.sha256") &&
    echo "${sum%% *}  $file" | sha256sum --check --status &&
    chmod +x "$file" && mv "$file" "$cache/micromamba"
}

find_installer() {
  local candidate
  for candidate in micromamba "$cache/micromamba" mamba conda; do
    command -v "$candidate" && return
  done
  download_micromamba ||
    fail "could not fetch micromamba; put micromamba, mamba or conda on PATH (see mamba.readthedocs.io)"
  echo "$cache/micromamba"
}

run_installer() {
  local installer
  installer=$(find_installer) || exit
  "$installer" "$@" --yes --quiet >"$cache/install.log" 2>&1 ||
    fail "the installation failed: $(tail -n 20 "$cache/install.log")"
}

# Installs the packages that $1.yml is to list into the folder $1, unless that is complete. The
# function $2 prints them, $3 says what they are, and the function $4, if given, adds to the result.
install_environment() {
  [[ -e $1/.complete ]] && return
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    fail "environment.yml is for x86-64 Linux; elsewhere, build with CMake (docs/install.md)"
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $1/.complete ]] && exit
    echo "Installing $3 into $1, once" >&2
    rm -rf "$1"
    "$2" >"$1.yml"
    run_installer env create --prefix "$1" --file "$1.yml"
    "${4:-true}"
    touch "$1/.complete"
  ) 9>"$cache/install.lock"
}

# Only this Python finds the checkout's package. PYTHONPATH would hide others' installed ones.
show_package_to_python() {
  echo 'import os, sys; b = os.getenv("MQGNN_BUILD"); b and sys.path.append(b + "/python")' \
    >"$("$prefix/bin/python" -c 'import site; print(site.getsitepackages()[0])')/mqgnn-build.pth"
}

install_toolchain() {
  # The override lets a machine without a driver build for one that has it.
  ((cuda == 0)) || local -x CONDA_OVERRIDE_CUDA=12.9
  install_environment "$prefix" packages "the toolchain (about $((3 + 3 * cuda)) GB)" show_package_to_python
}

# Adds the packages of environment-$1.yml to the toolchain, unless it has them. The toolchain's own
# are asked for again, so that none moves out of its pin.
extend_toolchain() {
  local listed=$root/environment-$1.yml added=$prefix/.added-$1 wanted
  cmp -s "$listed" "$added" && return
  ((cuda == 0)) || local -x CONDA_OVERRIDE_CUDA=12.9
  mapfile -t wanted < <(packages | sed -n 's/^  - \([^ ]*\).*/\1/p' - "$listed")
  # conda-forge has no PyTorch that goes with our LibTorch for CUDA, and the package builds without.
  ((cuda == 0)) || mapfile -t wanted < <(printf '%s\n' "${wanted[@]}" | grep -v '^pytorch\|^transformers\|^timm')
  (
    flock 9
    cmp -s "$listed" "$added" && exit
    echo "Adding the packages of ${listed##*/} to $prefix, once" >&2
    run_installer install --prefix "$prefix" --override-channels --channel conda-forge "${wanted[@]}"
    cp "$listed" "$added"
  ) 9>"$cache/install.lock"
}

other_packages() { cat "$listed"; }

# Prints the folder of the environment that the file $1 lists, which it installs if need be.
other_environment() {
  local listed=$1 folder
  folder=$cache/$(basename "$listed" .yml)-$(sha256sum <"$listed" | cut -c1-12)
  install_environment "$folder" other_packages "the packages of $listed" && echo "$folder"
}

activate_toolchain() {
  [[ -e $prefix/.complete ]] || fail "the toolchain is not installed yet; run $root/scripts/build"
  export PATH=$root/$build/bin:$prefix/bin:$PATH MQGNN_BUILD=$root/$build
  export CC=$prefix/bin/x86_64-conda-linux-gnu-gcc CXX=$prefix/bin/x86_64-conda-linux-gnu-g++
  export CMAKE_PREFIX_PATH=$prefix
  # CMake first asks nvcc for its folder without naming a compiler, and the host may have no gcc.
  ((cuda == 0)) || export CUDACXX=$prefix/bin/nvcc CUDAHOSTCXX=$CXX NVCC_CCBIN=$CXX
  export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros # Or it would not cache with precompiled headers.
  export MQGNN_CACHE=$cache
  if [[ $EUID == 0 ]]; then # Containers often have no other user.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  fi
}
