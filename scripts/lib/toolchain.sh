# shellcheck shell=bash
# Finds, installs and activates the packages of environment.yml. Sourced by the scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${MQGNN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mqgnn}
# Named by content, so that checkouts share an environment exactly when they want the same one.
prefix=$cache/env-$(sha256sum <"$root/environment.yml" | cut -c1-12)

fail() {
  echo "error: $*" >&2
  exit 1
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

install_toolchain() {
  [[ -e $prefix/.complete ]] && return
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    fail "environment.yml is for x86-64 Linux; elsewhere, build with CMake (docs/development.md)"
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    installer=$(find_installer) || exit
    echo "Installing the toolchain into $prefix (about 4 GB, once)" >&2
    rm -rf "$prefix"
    "$installer" env create --yes --quiet --prefix "$prefix" --file "$root/environment.yml" \
      >"$cache/install.log" 2>&1 || fail "the installation failed: $(tail -n 20 "$cache/install.log")"
    touch "$prefix/.complete"
  ) 9>"$cache/install.lock"
}

activate_toolchain() {
  [[ -e $prefix/.complete ]] || fail "the toolchain is not installed yet; run $root/scripts/build"
  export PATH=$root/build/bin:$prefix/bin:$PATH
  export CC=$prefix/bin/x86_64-conda-linux-gnu-gcc CXX=$prefix/bin/x86_64-conda-linux-gnu-g++
  export CMAKE_PREFIX_PATH=$prefix
  export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export MQGNN_CACHE=$cache
  if [[ $EUID == 0 ]]; then # Containers often have no other user.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  fi
}
