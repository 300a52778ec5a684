# shellcheck shell=bash
# Functions that fetch what the tests need. Source this from the repository's root.
# All goes into .tools/, but for a few system packages, which are installed only if they are missing.

tools=$PWD/.tools

# Runs a command that fills .tools/NAME, unless that was done for the same STAMP.
# Steps run side by side, so each waits here for another that is fetching the same.
once() (
  local folder=$tools/$1 stamp=$2
  shift 2
  mkdir -p "$tools"
  exec 9>"$folder.lock"
  flock 9
  [[ -f $folder.stamp && $(<"$folder.stamp") == "$stamp" ]] && return
  echo "Fetching .tools/${folder##*/}" >&2
  rm -rf "$folder" "$folder.stamp"
  "$@" "$folder"
  echo "$stamp" >"$folder.stamp"
)

system_install() {
  mkdir -p "$tools"
  local as_root=(flock "$tools/apt.lock")
  ((EUID == 0)) || as_root+=(sudo)
  if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalent of these Debian packages: $*" >&2
    return 1
  fi
  echo "Installing $*" >&2
  # One unreachable source need not hold these packages; the install says if it does.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

make_venv() {
  python3 -c 'import ensurepip' 2>/dev/null || system_install python3-venv
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --no-compile \
    -r scripts/requirements-lint.txt
}

use_linters() {
  once venv "$tools $(<scripts/requirements-lint.txt)" make_venv
  export PATH=$tools/venv/bin:$PATH
}

make_toolkit() {
  local requirements=$1
  shift
  "$tools/venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --no-deps \
    --target "$1.wheels" --upgrade -r "$requirements"
  mv "$1.wheels/nvidia/cu13" "$1"
  rm -r "$1.wheels"
  chmod -R +x "$1/bin" "$1/nvvm/bin"
  ln -s lib "$1/lib64"
  ln -sf libcudart.so.13 "$1/lib/libcudart.so"
  # The wheels have no libcuda. To link against it, the names of its functions are enough.
  mkdir -p "$1/lib/stubs"
  cc -E -P "$1/include/cuda.h" | grep -oE 'CUresult +cu\w+' | sort -u | sed -E 's/CUresult +(.*)/void \1(void) {}/' |
    cc -shared -fPIC -Wl,-soname,libcuda.so.1 -x c - -o "$1/lib/stubs/libcuda.so"
}

use_toolkit() {
  command -v g++ >/dev/null || system_install g++
  use_linters
  once cuda "$(<scripts/requirements-cuda.txt)" make_toolkit scripts/requirements-cuda.txt
  export PATH=$tools/cuda/bin:$PATH
}

# The newest toolkit, for the tests of what it adds. It stays off PATH.
use_newest_toolkit() {
  use_linters
  once cuda-newest "$(<scripts/requirements-cuda-newest.txt)" make_toolkit scripts/requirements-cuda-newest.txt
}

make_triton() {
  "$tools/venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --no-deps \
    --target "$1" -r scripts/requirements-triton.txt
}

# bindgen needs libclang. Reports are tested with a browser and Graphviz, and patches with Triton's compiler.
use_test_programs() {
  local missing=()
  [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib*/libclang.so*' >/dev/null ||
    compgen -G '/usr/lib/llvm*/lib/libclang.so' >/dev/null || missing+=(libclang-dev)
  command -v chromium >/dev/null || command -v chromium-browser >/dev/null || missing+=(chromium)
  command -v dot >/dev/null || missing+=(graphviz)
  ((${#missing[@]} == 0)) || system_install "${missing[@]}"
  use_linters
  once triton "$(python3 -V) $(<scripts/requirements-triton.txt)" make_triton
  export PYTHONPATH=$tools/triton
}

make_cross_rust() {
  local version=$1 target=$2 folder=$3 host
  host=$(rustc -vV | sed -n 's/^host: //p')
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --no-deps --prefix "$folder" --override-channels -c conda-forge \
      "rust=$version" "rust-std-$host=$version" "rust-std-$target=$version" libzlib
  else
    RUSTUP_HOME=$folder rustup toolchain install --no-self-update --profile minimal --target "$target" "$version"
    ln -s "toolchains/$version-$host/bin" "$folder/bin"
  fi
}

# The oldest Rust that Cargo.toml allows, with the standard library for aarch64.
use_cross_rust() {
  local version
  version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
  once rust "$tools $version" make_cross_rust "$version" aarch64-unknown-linux-gnu
  export PATH=$tools/rust/bin:$PATH
}
