# shellcheck shell=bash
# Set-up that the scripts share. Source it from the top of the checkout.

# This folder keeps downloads and tools, and is shared between checkouts.
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/tachograph

# These are the Rust targets of the static recorders, by architecture.
# shellcheck disable=SC2034
declare -A static_targets=(
  [aarch64]=aarch64-unknown-linux-musl
  [armv7]=armv7-unknown-linux-musleabihf
  [x86_64]=x86_64-unknown-linux-musl
)

target_dir() {
  realpath -m "${CARGO_TARGET_DIR:-target}"
}

# Installs whichever of these Debian packages are absent. Without apt-get, it only lists them.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "apt-get was not found. If the next step fails, install your system's equivalent of: $*" >&2
    return
  fi
  local package absent=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      absent+=("$package")
  done
  ((${#absent[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${absent[*]}" >&2
  "${sudo[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 update
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install -y --no-install-recommends "${absent[@]}" >/dev/null
}

# need_python NAME REQUIREMENT...: sets up a virtual environment and puts it first on PATH.
need_python() {
  local venv=$cache_dir/venv-$1
  shift
  if [[ $(cat "$venv/requirements" 2>/dev/null) != "$*" ]]; then
    need_packages python3 python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$venv/requirements"
  fi
  PATH=$venv/bin:$PATH
}

# zig compiles C for any target, and includes musl and a linker.
need_cross_tools() {
  need_packages gcc libc6-dev
  need_python cross ziglang==0.14.1 cargo-zigbuild==0.20.1
}

# Installs the report page's npm packages, unless its lock file is unchanged since the last install.
need_node_modules() (
  cd analyzer/web || exit
  command -v npm >/dev/null || need_packages nodejs npm
  if ! cmp -s package-lock.json node_modules/.installed; then
    npm ci --silent --ignore-scripts --no-audit --no-fund
    cp package-lock.json node_modules/.installed
  fi
)
