#!/bin/bash
# Prints the oldest glibc that a binary runs on: the newest version among the symbols that it needs.
set -euo pipefail
readelf --version-info --wide "${1:?usage: $0 BINARY}" | grep -o 'Name: GLIBC_[0-9][0-9.]*' | cut -d _ -f 2 | sort -V | tail -n 1
