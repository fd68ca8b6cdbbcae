#!/bin/bash
# Takes slurmacct from deploy to destroy against an AWS emulator on loopback, with no root and no AWS account.
#
#   examples/tour.sh [FOLDER]   leaves the rendered files in FOLDER [default: target/tour]
#
# It builds the binary unless $SLURMACCT names one. sandbox.sh sets up the emulator.
set -euo pipefail
# shellcheck source=examples/sandbox.sh
source "$(dirname "$0")/sandbox.sh"
binary=${SLURMACCT:-$(build dev)}
out=${1:-$root/target/tour}
start_emulator

slurmacct() {
  printf '\n$ slurmacct %s\n' "$*" >&2
  "$binary" "$@"
}

slurmacct deploy --vpc "$vpc" --subnets "$subnets" --yes
slurmacct status --format env

# On a controller, these find the version and the host, and download the certificate authorities.
for target in hyperpod controller slurmdbd slurm-conf; do
  slurmacct render "$target" --out "$out/$target" --slurm-version 24.11 --controller head --db-ca "$root/examples/ca.pem"
done
slurmacct render hyperpod-lifecycle --out "$out/hyperpod-lifecycle"
slurmacct render hyperpod-api --config "$root/examples/create_cluster.json" --out "$out/hyperpod-api"
slurmacct render parallelcluster --config "$root/examples/cluster.yaml" --out "$out/parallelcluster"
slurmacct render iam-policy --for deployer --out "$out/iam-policy"
slurmacct render iam-policy --for controller --out "$out/iam-policy"

# On a GPU node, --capture saves a folder like this one.
slurmacct render gres --from "$root/tests/fixtures/gpus/a100" --node gpu1 --out "$out/gres"
slurmacct render billing --endpoint https://billing.example.com/jobs --out "$out/billing"

slurmacct destroy --yes

printf '\nThe rendered files:\n'
find "$out" -type f | sort
