# shellcheck shell=bash
# What the scripts share. Sourcing it makes errors fatal and moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian keeps ethtool and nft off an ordinary user's PATH. Its own Python has the packages.
export PATH=/usr/bin:/usr/sbin:$PATH
# Some scripts run Python as root, which must leave no files in the checkout.
export PYTHONDONTWRITEBYTECODE=1

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# as_root [NAME=VALUE]... COMMAND...
# Runs a command as root, with the variables that the scripts set for it.
as_root() {
    if ((EUID == 0)); then
        env "$@"
        return
    fi
    command -v sudo >/dev/null || die "this needs root, and sudo is not installed: $*"
    sudo env PATH="$PATH" PYTHONDONTWRITEBYTECODE=1 SHUNT_BUILD="${SHUNT_BUILD-}" "$@"
}

# install_packages GROUP...
# Installs what is missing of those groups in packages.txt.
install_packages() {
    local package groups group status missing=()
    command -v dpkg-query >/dev/null || {
        say "This is not Debian: install the likes of scripts/packages.txt yourself"
        return
    }
    while read -r package groups; do
        for group in "$@"; do
            [[ $package != \#* && " $groups " == *" $group "* ]] || continue
            status=$(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>&1) || true
            [[ " $status" == *" installed "* ]] || missing+=("$package")
            break
        done
    done <scripts/packages.txt
    ((${#missing[@]} > 0)) || return 0

    say "Installing ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2

    # Debian starts these as services. Only their programs are wanted.
    [[ -d /run/systemd/system ]] || return 0
    for package in "${missing[@]}"; do
        case $package in
        bird2 | haproxy | nats-server | prometheus)
            as_root systemctl --quiet disable --now "${package%2}" >&2
            ;;
        esac
    done
}

# configure DIRECTORY [MESON OPTION]...
# Sets up a build directory unless it exists, and exports its full path as SHUNT_BUILD.
configure() {
    local output
    SHUNT_BUILD=$(realpath --canonicalize-missing "$1")
    export SHUNT_BUILD
    [[ -f $SHUNT_BUILD/build.ninja ]] && return
    output=$(meson setup "$@" 2>&1) || die "$output"
}

# build [DIRECTORY [MESON OPTION]...]
# Configures and compiles, by default in $SHUNT_BUILD or else build/.
build() {
    configure "${@:-${SHUNT_BUILD:-build}}"
    say "Building in $SHUNT_BUILD"
    ninja -C "$SHUNT_BUILD" --quiet >&2
}
