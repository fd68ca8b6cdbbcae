#!/bin/bash
# Runs every benchmark beside its peers. Needs root and a quiet machine.
#
#   run.sh [JOBS]   the size of the history [default: 1000000, which takes about an hour; 100000 takes a quarter]
#   SLURMACCT       the binary [default: cargo's release build]
set -euo pipefail
cd "$(dirname "$0")"
jobs=${1:-1000000}
../tests/setup.sh
for bench in commands.sh aws.sh "reports.py --jobs $jobs" steps.sh "billing.sh $jobs" "controller.sh $jobs"; do
  printf '\n== %s\n' "$bench"
  # shellcheck disable=SC2086 # A script and its arguments.
  ./$bench
done
