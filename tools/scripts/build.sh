# shellcheck shell=bash
# Configuring and building.

# One job to a core, as far as memory allows: a compiler that reads gRPC's headers takes about 1 GiB.
job_count() {
  local cores bytes limit jobs
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  if [[ $(uname -s) == Darwin ]]; then
    cores=$(sysctl -n hw.ncpu)
    bytes=$(sysctl -n hw.memsize)
  else
    cores=$(nproc)
    bytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE)))
    limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
    if [[ $limit == [0-9]* ]] && ((limit < bytes)); then bytes=$limit; fi
  fi
  jobs=$((bytes / (1536 * 1024 * 1024)))
  ((jobs <= cores)) || jobs=$cores
  echo $((jobs > 0 ? jobs : 1))
}

# is_configured NAME=VALUE...
is_configured() {
  local setting
  [[ -f $build/build.ninja ]] || return 1
  for setting in "$@"; do
    [[ $(sed -n "s/^${setting%%=*}:[A-Z]*=//p" "$build/CMakeCache.txt") == "${setting#*=}" ]] ||
      return 1
  done
}

# configure [NAME=VALUE...]: runs CMake unless these already hold. Other settings stay as they were.
configure() {
  local output
  set -- "ANELM_CARGO=$cargo" "$@"
  if is_configured "$@"; then return; fi
  say "Configuring $build"
  if ! output=$(cmake -S "$root" -B "$build" -G Ninja "${@/#/-D}" 2>&1); then
    printf '%s\n' "$output" >&2
    die "CMake could not configure the build; see its message above"
  fi
}

# compile TARGET...
compile() {
  local jobs
  jobs=$(job_count)
  say "Building with $jobs jobs"
  CARGO_BUILD_JOBS=${CARGO_BUILD_JOBS:-$jobs} ninja -C "$build" -j "$jobs" "$@" >&2 ||
    die "the build failed; see the messages above"
}

# configure_sanitized SANITIZERS [NAME=VALUE...]: installs what is missing, and configures for clang.
configure_sanitized() {
  [[ $(package_manager) == apt ]] || die "the sanitizers are set up only for Debian 12"
  install_packages test
  apt_install clang-19 libclang-rt-19-dev llvm-19
  export CC=clang-19 CXX=clang++-19 ASAN_SYMBOLIZER_PATH=/usr/lib/llvm-19/bin/llvm-symbolizer
  configure ANELM_TESTS=ON "ANELM_SANITIZE=$1" "${@:2}"
}
