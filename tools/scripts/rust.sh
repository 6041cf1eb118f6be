# shellcheck shell=bash
# A Rust toolchain that is new enough for the text bridge.

# at_least VERSION WANTED: compares the major and minor numbers.
at_least() {
  local pattern='^([0-9]+)\.([0-9]+)' given
  [[ $1 =~ $pattern ]] || return 1
  given=$((BASH_REMATCH[1] * 1000 + BASH_REMATCH[2]))
  [[ $2 =~ $pattern ]] && ((given >= BASH_REMATCH[1] * 1000 + BASH_REMATCH[2]))
}

# find_rust VERSION: sets $cargo to the first toolchain of at least that version.
find_rust() {
  local candidate version
  while IFS= read -r candidate; do
    version=$("${candidate%/*}/rustc" --version 2>/dev/null) || continue
    if [[ -x $candidate ]] && at_least "${version#rustc }" "$1"; then
      cargo=$candidate
      # Left to itself, cargo takes the first rustc on the PATH.
      export RUSTC=${candidate%/*}/rustc
      return
    fi
  done < <(
    type -ap cargo || true
    printf '%s\n' "${CARGO_HOME:-$HOME/.cargo}/bin/cargo" \
      "${RUSTUP_HOME:-$HOME/.rustup}"/toolchains/*/bin/cargo
  )
  return 1
}

# True if Debian's newer toolchain will do, and would not displace its usual one.
apt_offers_rust() {
  if apt_has 'rustc|cargo'; then return 1; fi
  apt_update
  at_least "$(LC_ALL=C apt-cache policy rustc-web | sed -n 's/^ *Candidate: //p')" "$1"
}

# Sets $cargo, installing a toolchain if need be. Leaves rustup's default as it is.
install_rust() {
  local wanted manager rustup
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/daemon/text/bridge/Cargo.toml")
  if find_rust "$wanted"; then return; fi
  say "Rust $wanted or later is needed, and will be installed"
  manager=$(package_manager)
  rustup=$(command -v rustup || echo "${CARGO_HOME:-$HOME/.cargo}/bin/rustup")
  if [[ -x $rustup ]]; then
    say "Installing with rustup: Rust $wanted"
    "$rustup" toolchain install "$wanted" --profile minimal --no-self-update >&2 || true
  elif [[ $manager == brew ]]; then
    say "Installing with Homebrew: rust"
    brew install rust >&2 || true
  elif [[ $manager == apt ]] && apt_offers_rust "$wanted"; then
    apt_install cargo-web rustc-web
  else
    if [[ $manager == apt ]] && ! have curl; then apt_install curl; fi
    say "Installing rustup and Rust into ${CARGO_HOME:-$HOME/.cargo}, from https://sh.rustup.rs"
    curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs |
      sh -s -- -y --no-modify-path --profile minimal >&2 || true
  fi
  find_rust "$wanted" ||
    die "could not install Rust $wanted or later; get it from https://rustup.rs, then try again"
}
