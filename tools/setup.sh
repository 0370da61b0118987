# Sourced by the scripts beside it: installs what is missing, and builds.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${TALWEG_BUILD_DIR:-$root/build}

build_packages=(ninja-build ccache pkg-config libboost-dev libcli11-dev libeigen3-dev
  libfast-float-dev libfmt-dev libhwy-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev)
test_packages=(gnuplot-nox libboost-context-dev libgmock-dev libgtest-dev libopenmpi-dev openmpi-bin
  libreoffice-calc-nogui)

# Installs those of the named Debian packages that are missing. Without apt it does nothing, and
# `configure` says what to install if something is.
install_packages() {
  command -v apt-get >/dev/null && command -v dpkg-query >/dev/null || return 0
  local installed package missing=() as_root=()
  installed=$(dpkg-query -W -f='${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends "${missing[@]}"; } </dev/null >&2; then
    echo "That failed. As root, run: apt-get install ${missing[*]}" >&2
    exit 2
  fi
}

# The architectures of this machine's GPUs, such as "86;90", or nothing.
local_architectures() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -u | paste -sd';'
}

# configure FOLDER [CMAKE OPTIONS]: runs CMake, unless FOLDER already has these options.
configure() {
  local folder=$1 option architectures current=true
  shift
  for option in "$@"; do
    option=${option#-D}
    grep -qsx "${option%%=*}:[A-Z]*=${option#*=}" "$folder/CMakeCache.txt" || current=false
  done
  [[ -f $folder/build.ninja ]] && $current && return 0
  architectures=${CUDAARCHS:-$(local_architectures)}
  # A package's whole list would take six times as long. Any card can compile the PTX of 75.
  if ! CUDAARCHS=${architectures:-75} \
    cmake -S "$root" -B "$folder" -G Ninja --log-level=NOTICE "$@" >&2; then
    cat >&2 <<TEXT

talweg needs GCC 16 with OpenMP, CMake 4.4, Ninja, pkg-config, Boost 1.74, CLI11,
Eigen 3.4, fast_float, fmt, Highway 1.0, nlohmann/json, utf8proc and zlib; its tests also need
GoogleTest, Boost.Context, gnuplot and Python 3.10.
environment.yml lists them all for conda. Debian calls all but the first two:
  ${build_packages[*]} ${test_packages[*]}
If it is CUDA that failed, build without it: cmake -S "$root" -B "$folder" -G Ninja -DTALWEG_CUDA=OFF
TEXT
    exit 2
  fi
}

# compile FOLDER [TARGETS]: silent when there is nothing to do.
compile() {
  local folder=$1
  shift
  ninja -C "$folder" -j "$(nproc)" "$@" </dev/null |
    sed -u '/^ninja: Entering\|^ninja: no work\|Re-checking globbed/d' >&2 || exit 2
}

# Makes a Python environment in an ignored folder, with the packages that a file lists.
python_environment() {
  local folder=$1 requirements=$2
  cmp -s "$requirements" "$folder/requirements.txt" && return 0
  install_packages python3 python3-venv
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2
  cp "$requirements" "$folder/requirements.txt"
}

# As `configure`, and with the Python package, which lands in FOLDER/python.
configure_with_python() {
  install_packages python3-dev
  python_environment "$root/.venv-test" "$root/tests/requirements.txt"
  configure "$@" -DTALWEG_PYTHON=ON "-DPython_EXECUTABLE=$root/.venv-test/bin/python"
}

# run_tests FOLDER [PYTEST OPTIONS]: the C++ tests, and then those that drive the built programs.
run_tests() {
  local folder=$1
  shift
  ctest --test-dir "$folder" -j "$(nproc)" --output-on-failure --no-tests=error --progress
  # Tests run side by side, where a thread that spins while it waits takes another test's core.
  (cd "$root" && TALWEG_BUILD_DIR=$folder PYTHONPATH=$folder/python OMP_WAIT_POLICY=passive \
    .venv-test/bin/pytest -q -n "$(nproc)" --maxprocesses 8 "$@")
}
