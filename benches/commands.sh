#!/bin/bash
# Times the commands that need no network, on the examples and on inputs far above the usual size. Needs hyperfine.
#
#   SLURMACCT   the binary [default: cargo's release build]
set -euo pipefail
cd "$(dirname "$0")/.."
[ -n "${SLURMACCT:-}" ] || cargo build --locked --release
binary=${SLURMACCT:-${CARGO_TARGET_DIR:-target}/release/slurmacct}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:1

echo secret >"$scratch/password"
for nodes in 50 50000; do
  mkdir "$scratch/$nodes"
  { printf 'ClusterName=c\nSlurmctldHost=head\nGresTypes=gpu\nPartitionName=all Nodes=ALL\n'
    seq -f 'NodeName=n%.0f CPUs=96 RealMemory=1000000 Gres=gpu:a100:8' "$nodes"; } >"$scratch/$nodes/slurm.conf"
done
# Ten times the 50 queues that ParallelCluster allows.
{ cat examples/cluster.yaml; echo 'Queues:'
  seq -f '  - {Name: q%.0f, ComputeResources: [{Name: c, InstanceType: p4d.24xlarge, MaxCount: 8}]}' 500; } >"$scratch/large.yaml"

outputs="--outputs examples/outputs.json"
files="$outputs --db-password-file $scratch/password --db-ca examples/ca.pem --slurm-version 24.11 --out $scratch/out"
measure() { # LABEL ARGUMENTS
  hyperfine --shell=none --warmup 2 --min-runs 10 --max-runs 200 --export-csv "$scratch/times" "$binary $2" >"$scratch/log" 2>&1 ||
    { cat "$scratch/log" >&2; exit 1; }
  awk -F, -v label="$1" 'NR == 2 { printf "%-44s %7.1f ms\n", label, $(NF - 4) * 1000 }' "$scratch/times"
}
measure "--help" "--help"
measure "completions" "completions bash"
measure "render iam-policy" "render iam-policy --for controller $outputs"
measure "render hyperpod-api" "render hyperpod-api $outputs --config examples/create_cluster.json --out $scratch/out"
measure "render parallelcluster" "render parallelcluster $outputs --config examples/cluster.yaml --out $scratch/out"
measure "render parallelcluster, 500 queues" "render parallelcluster $outputs --config $scratch/large.yaml --out $scratch/out"
measure "steps --probe --dry-run" "steps --probe --dry-run --partition p --nodes 2 --gpus-per-node 8"
for nodes in 50 50000; do
  conf="--slurm-conf $scratch/$nodes/slurm.conf"
  measure "render controller --out, $nodes nodes" "render controller $files $conf"
  measure "render gres --out, $nodes nodes" "render gres --from tests/fixtures/gpus/mixed --node n7 --out $scratch/out $conf"
done
