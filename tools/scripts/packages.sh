# shellcheck shell=bash
# System packages. Of "a|b" either will do, and the first is installed.

debian_build_packages=(
  ca-certificates cmake g++ mold ninja-build 'pkgconf|pkg-config'
  libabsl-dev libcli11-dev libedit-dev libfmt-dev libgrpc++-dev libprotobuf-dev libspdlog-dev
  'libcurl4-openssl-dev|libcurl4-gnutls-dev' libssl-dev libtomlplusplus-dev nlohmann-json3-dev
  libcpp-httplib-dev libsqlite3-dev libxxhash-dev libyaml-cpp-dev libzip-dev
  protobuf-compiler protobuf-compiler-grpc
)
debian_test_packages=(libgmock-dev libgtest-dev libsimde-dev procps zsh)
debian_packing_packages=(dpkg-dev file patchelf)

# macOS itself has libcurl, libedit and SQLite.
brew_build_packages=(
  abseil cli11 cmake cpp-httplib fmt grpc libzip ninja nlohmann-json openssl@3 pkgconf protobuf
  spdlog tomlplusplus xxhash yaml-cpp
)
brew_test_packages=(googletest)

# Prints apt, brew or other.
package_manager() {
  if [[ $(uname -s) == Darwin ]]; then
    if have brew; then echo brew; else echo other; fi
  elif have apt-get && have dpkg-query; then
    echo apt
  else
    echo other
  fi
}

as_root() {
  if [[ $(id -u) == 0 ]]; then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    die "there is no sudo here; run this as root, then try again: $*"
  fi
}

apt_update() {
  [[ -z ${apt_updated-} ]] || return 0
  # One broken source fails the update, though the others may have all that we need.
  as_root apt-get update -qq >&2 || say "apt-get update failed; going on with the lists at hand"
  apt_updated=yes
}

apt_has() {
  local name
  for name in ${1//|/ }; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$name" 2>/dev/null) != installed* ]] || return 0
  done
  return 1
}

# Installs those of the packages that are missing. Never removes one.
apt_install() {
  local package missing=()
  for package in "$@"; do
    apt_has "$package" || missing+=("${package%%|*}")
  done
  ((${#missing[@]})) || return 0
  say "Installing with apt: ${missing[*]}"
  apt_update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    --no-remove -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2 ||
    die "apt could not install these; see its message above: ${missing[*]}"
}

brew_install() {
  local package prefix missing=()
  prefix=$(brew --prefix)
  for package in "$@"; do
    [[ -e $prefix/opt/$package ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing with Homebrew: ${missing[*]}"
  brew install "${missing[@]}" >&2 ||
    die "Homebrew could not install these; see its message above: ${missing[*]}"
  hash -r
}

list_requirements() {
  cat >&2 <<'END'
==> This system has neither apt nor Homebrew (https://brew.sh), so install these yourself:
      a C++20 compiler, CMake 3.25 or later, Ninja and pkg-config;
      gRPC and Protobuf with their compilers, Abseil, fmt, spdlog, nlohmann-json, CLI11, toml++,
      cpp-httplib, libcurl, OpenSSL, libedit, SQLite, xxHash, yaml-cpp and libzip, all with their
      headers;
      for the tests, GoogleTest and Python 3.11 or later.
END
}

# install_packages build|test: the system packages and the Rust toolchain for that purpose.
install_packages() {
  local packages tool
  case $(package_manager) in
    apt)
      packages=("${debian_build_packages[@]}")
      [[ $1 == build ]] || packages+=("${debian_test_packages[@]}" "${debian_packing_packages[@]}")
      apt_install "${packages[@]}"
      ;;
    brew)
      xcode-select -p >/dev/null 2>&1 ||
        die "Apple's compiler is missing; run xcode-select --install, then try again"
      packages=("${brew_build_packages[@]}")
      [[ $1 == build ]] || packages+=("${brew_test_packages[@]}")
      brew_install "${packages[@]}"
      CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$(brew --prefix)
      export CMAKE_PREFIX_PATH
      ;;
    other)
      [[ -f $build/build.ninja ]] || list_requirements
      for tool in cmake ninja; do
        have "$tool" || die "$tool is missing; install it, then try again"
      done
      ;;
  esac
  install_rust
}

find_python() {
  local name
  for name in python3 python3.14 python3.13 python3.12 python3.11; do
    if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  return 1
}

# install_python_packages FILE: makes $python the interpreter of a virtual environment that has
# what tools/scripts/FILE lists. Asks pip only when the list has changed.
install_python_packages() {
  local list=$root/tools/scripts/$1 venv=$build/venv system_python
  python=$venv/bin/python
  if ! "$python" -c 'import pip' 2>/dev/null; then
    if ! find_python >/dev/null; then
      case $(package_manager) in
        apt) apt_install python3-venv ;;
        brew) brew_install python@3.13 ;;
      esac
    fi
    system_python=$(find_python) || die "the tests need Python 3.11 or later, with venv; install it"
    "$system_python" -m venv --clear "$venv" >&2
  fi
  if cmp -s "$list" "$venv/$1"; then return; fi
  say "Installing the Python packages of tools/scripts/$1 into $venv"
  "$python" -m pip install --quiet --disable-pip-version-check --requirement "$list" >&2 ||
    die "pip could not install them; see its message above"
  cp "$list" "$venv/$1"
}
