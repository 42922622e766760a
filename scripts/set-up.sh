# Sourced by the other scripts. Each step is skipped when it has been done.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

QT_LIBRARIES=(
    fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri libglib2.0-0 libglx-mesa0
    libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0
    libxcb-xinerama0 libxkbcommon-x11-0
)

# On Debian and its relatives, install those of the packages that are missing. Elsewhere, do nothing.
system_packages() {
    command -v apt-get >/dev/null || return 0
    local installed missing=() package as_root=()
    # Newer releases rename some packages, and provide the old names.
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | grep '^installed' | tr ', ' '\n\n')
    for package in "$@"; do
        grep -qxF "$package" <<<"$installed" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing system packages: ${missing[*]}"
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# environment FOLDER EXTRAS [REQUIREMENT...]: the project as an editable install, renewed when pyproject.toml changes.
environment() {
    local folder=$1 extras=$2 python=${PYTHON:-python3} wanted
    wanted="$PWD ${*:2} $(cksum <pyproject.toml)"
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || return 0
    "$python" -c 'import ensurepip' 2>/dev/null || system_packages python3 python3-venv
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
        echo "napari-mmseg needs Python 3.11 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
        return 1
    }
    echo "Installing napari-mmseg[$extras] in $folder. This takes a few minutes, once."
    "$python" -m venv --clear "$folder"
    "$folder/bin/python" -m pip install --quiet --editable ".[$extras]" "${@:3}"
    echo "$wanted" >"$folder/installed"
}
