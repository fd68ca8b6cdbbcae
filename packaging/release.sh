#!/bin/bash
# Builds the release into target/dist: a binary that needs no more than glibc 2.26, a .deb, and their checksums.
#
#   packaging/release.sh [x86_64] [aarch64]   this machine's own kind is always built
#
# Needs Linux with Rust, Python 3, readelf and dpkg-deb. It installs cargo-zigbuild and Zig, which links against an old
# glibc, into a virtual environment: $SLURMACCT_ZIG, or target/zig.
set -euo pipefail
cd "$(dirname "$0")/.."
GLIBC=2.26
target=${CARGO_TARGET_DIR:-$PWD/target}
zig=${SLURMACCT_ZIG:-$target/zig}
dist=$target/dist
host=$(uname -m)

machines=("$host")
for machine in "$@"; do
  case $machine in
    "$host") ;;
    x86_64 | aarch64) machines+=("$machine") ;;
    *) echo "usage: $0 [x86_64] [aarch64]" >&2; exit 2 ;;
  esac
done

if [ ! -x "$zig/bin/cargo-zigbuild" ]; then
  python3 -m venv "$zig"
  "$zig/bin/pip" install --quiet cargo-zigbuild==0.24.1 ziglang==0.17.1
fi
PATH=$zig/bin:$PATH

rm -rf "$dist"
native=$target/$host-unknown-linux-gnu/release/slurmacct
for machine in "${machines[@]}"; do
  cargo zigbuild --locked --release --target "$machine-unknown-linux-gnu.$GLIBC"
  binary=$target/$machine-unknown-linux-gnu/release/slurmacct
  needed=$(packaging/glibc.sh "$binary")
  if ! printf '%s\n' "$needed" "$GLIBC" | sort --check=quiet --version-sort; then
    echo "$binary needs glibc $needed, which is newer than $GLIBC" >&2
    exit 1
  fi
  install -D -m 755 "$binary" "$dist/slurmacct-$machine"
  packaging/deb.sh "$binary" "$dist" "$native" >/dev/null
done

echo "In $dist:"
(cd "$dist" && sha256sum slurmacct* | tee SHA256SUMS)
