#!/usr/bin/env bash
# Compiles the built-in workloads and the tests' kernels to the .ptx files beside them, which need no toolkit.
# Needs nvcc 13.0, as $NVCC or on PATH.
# Usage: generate.sh [--check] [FILE.cu...]    With --check it writes nothing, and fails if a .ptx is out of date.
set -euo pipefail
here=$(dirname "$0")
check=false
if [ "${1:-}" = --check ]; then check=true; shift; fi
[ $# -gt 0 ] || set -- "$here"/*.cu "$here"/../../tests/kernels/*.cu
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# nvcc puts a hash of the file's path into internal names, and so into the debug strings.
comparable() { sed -E -e '/^\.b8 /d' -e 's/(_INTERNAL_|_GLOBAL__N__)[0-9a-f]{8}/\1/g' "$1"; }

for source in "$@"; do
    folder=$(cd -P "$(dirname "$source")" && pwd)
    ptx=${source%.cu}.ptx
    (cd "$folder" && "${NVCC:-nvcc}" -ptx -arch=sm_90 -lineinfo -o "$scratch/raw.ptx" "$(basename "$source")")
    # Paths become relative, so that the text names no folder of this machine.
    sed -E -e "/\.file/s|\"$folder/|\"|" -e '/\.file/s|"/.*/include/|"nvidia/cu13/include/|' \
        -e '/^\/\/ .*(Build ID|release)/d' "$scratch/raw.ptx" > "$scratch/clean.ptx"
    if $check; then
        cmp -s <(comparable "$scratch/clean.ptx") <(comparable "$ptx") ||
            { echo "$ptx is out of date: run $0" >&2; exit 1; }
    else
        cp "$scratch/clean.ptx" "$ptx"
    fi
done
