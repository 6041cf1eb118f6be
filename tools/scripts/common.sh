# shellcheck shell=bash
# What tools/quickstart, tools/check and .ci/run share. Must run on macOS's bash 3.2.
# Everything here reports on standard error.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd -P)
build=${ANELM_BUILD_DIR:-$root/build}
[[ $build == /* ]] || build=$PWD/$build

# shellcheck source=tools/scripts/packages.sh
source "$root/tools/scripts/packages.sh"
# shellcheck source=tools/scripts/rust.sh
source "$root/tools/scripts/rust.sh"
# shellcheck source=tools/scripts/build.sh
source "$root/tools/scripts/build.sh"

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# Prints the comment that opens the running script.
usage() { sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"; }
