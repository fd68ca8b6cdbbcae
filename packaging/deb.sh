#!/bin/bash
# Packs a binary, its manual and its shell completions into a .deb, and prints the package's path.
#
#   packaging/deb.sh BINARY FOLDER [NATIVE]
#
# NATIVE is a build that runs on this machine, to write the manual when BINARY is for another kind.
set -euo pipefail
usage="usage: $0 BINARY FOLDER [NATIVE]"
binary=${1:?$usage} out=${2:?$usage}
native=$(realpath "${3:-$binary}")
repository=$(dirname "$0")/..
umask 022

case $(LC_ALL=C readelf --file-header "$binary") in
  *X86-64*) architecture=amd64 ;;
  *AArch64*) architecture=arm64 ;;
  *) echo "$binary is for neither x86-64 nor Arm" >&2; exit 1 ;;
esac
glibc=$("$repository/packaging/glibc.sh" "$binary")
version=$("$native" --version | cut -d ' ' -f 2)

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
chmod 755 "$tree"
share=$tree/usr/share

# No link named seff: that name belongs to Slurm's own packages.
install -D -m 755 "$binary" "$tree/usr/bin/slurmacct"
install -D -m 644 "$repository/LICENSE" "$share/doc/slurmacct/copyright"
"$native" man "$share/man/man1"
gzip -9n "$share"/man/man1/*.1
mkdir -p "$share"/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d} "$tree/DEBIAN"
"$native" completions bash >"$share/bash-completion/completions/slurmacct"
"$native" completions zsh >"$share/zsh/vendor-completions/_slurmacct"
"$native" completions fish >"$share/fish/vendor_completions.d/slurmacct.fish"

(cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$tree/DEBIAN/control" <<EOF
Package: slurmacct
Version: $version
Architecture: $architecture
Maintainer: slurmacct
Installed-Size: $(du -sk --apparent-size "$tree/usr" | cut -f 1)
Depends: libc6 (>= $glibc)
Recommends: ca-certificates
Section: admin
Priority: optional
Description: $("$native" --help | sed -n 1p)
EOF

mkdir -p "$out"
package=$out/slurmacct_${version}_$architecture.deb
# Ubuntu's own default is zstd, which Debian 11 cannot unpack.
dpkg-deb --root-owner-group -Z"${DEB_COMPRESSION:-xz}" --build "$tree" "$package" >/dev/null
echo "$package"
