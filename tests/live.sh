#!/bin/bash
# Deploys, updates, destroys and restores a database in your AWS account, and removes all that it made.
#
#   tests/live.sh VPC SUBNET,SUBNET [SECURITY_GROUP CA_FILE]
#
# Credentials and the region come from the environment, as for the aws CLI, which it also needs.
# On a machine in that VPC, give the machine's security group and RDS's CA bundle: it then also logs in with the mysql
# client, and finds a row from before the destroy in the restored database.
#
#   SLURMACCT   the binary [default: slurmacct]
set -euo pipefail
[ $# = 2 ] || [ $# = 4 ] || { sed -n '2,10s/^# \?//p' "$0" >&2; exit 2; }
network=(--vpc "$1" --subnets "$2" ${3:+--allow-security-group "$3"})
ca=${4:-}
# Fixed, so that the deployer's policy can be rendered for it beforehand.
STACK=slurmacct-live-test
clusters=()

fail() { echo "FAILED: $*" >&2; exit 1; }
step() { printf '\n== %s\n' "$*" >&2; }
ours() { "${SLURMACCT:-slurmacct}" "$@" --stack "$STACK" </dev/null; }
# Version 1 of the CLI does not always read the variables that version 2 and slurmacct do.
cli() { aws ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"} ${AWS_REGION:+--region "$AWS_REGION"} --output text "$@"; }
expect() { [ "$2" = "$3" ] || fail "$1 is '$2', not '$3'"; }
status() { ours status --format json | sed -n "s/^  \"$1\": \"\(.*\)\",\?$/\1/p"; }
cluster() { cli rds describe-db-clusters --db-cluster-identifier "${clusters[-1]}" --query "DBClusters[0].$1"; }
password() { cli secretsmanager get-secret-value --secret-id "$(status secret_arn)" --query SecretString; }
sql() { MYSQL_PWD=$(password) mysql --no-defaults --ssl-ca="$ca" -h "$(status host)" -u "$(status user)" -N slurm_acct_db -e "$1"; }
is_gone() { [[ $(ours status 2>&1) == *"the stack $STACK does not exist"* ]]; }
snapshots() {
  cli rds describe-db-cluster-snapshots --snapshot-type manual \
    --query "DBClusterSnapshots[?DBClusterIdentifier=='$1'].DBClusterSnapshotIdentifier"
}

deploy() {
  ours deploy --yes "${network[@]}" "$@"
  clusters+=("$(status db_identifier)")
  expect "deletion protection" "$(cluster DeletionProtection)" True
}

clean_up() {
  local outcome=$? code id names name
  set +e
  step "Cleaning up"
  # A stack can be deleted only once the operation that it is in has ended.
  while ours destroy --yes --no-snapshot; code=$?; [ "$code" = 75 ]; do sleep 30; done
  [ "$code" = 0 ] || { echo "LEFT BEHIND: the stack $STACK" >&2; outcome=1; }
  for id in "${clusters[@]}"; do
    names=$(snapshots "$id") || { echo "LEFT BEHIND: any snapshots of $id" >&2; outcome=1; }
    for name in $names; do
      cli rds delete-db-cluster-snapshot --db-cluster-snapshot-identifier "$name" >/dev/null ||
        { echo "LEFT BEHIND: the snapshot $name" >&2; outcome=1; }
    done
  done
  # RDS makes these outside the stack. They go by prefix, since a create that failed gave us no cluster's name.
  names=$(cli logs describe-log-groups --log-group-name-prefix "/aws/rds/cluster/$STACK-database-" \
    --query 'logGroups[].logGroupName') || { echo "LEFT BEHIND: any log groups /aws/rds/cluster/$STACK-*" >&2; outcome=1; }
  for name in $names; do
    cli logs delete-log-group --log-group-name "$name" || { echo "LEFT BEHIND: the log group $name" >&2; outcome=1; }
  done
  if [ "$outcome" = 0 ]; then echo "PASSED, and nothing is left."; else echo "FAILED: see above."; fi >&2
  exit "$outcome"
}

for program in aws ${ca:+mysql}; do command -v "$program" >/dev/null || fail "$program is not installed"; done
# Cleaning up erases the stack's data, so it must be one that this run made.
is_gone || { ours status >&2 || true; fail "the stack $STACK exists already, or cannot be looked for; nothing was changed"; }
trap clean_up EXIT
trap 'exit 130' INT TERM

step "Deploy"
deploy
first_password=$(password)
[[ $first_password =~ ^[A-Za-z0-9]{32}$ ]] || fail "the password is not 32 letters and digits"
[ -z "$ca" ] || sql "create table live_test (word text); insert into live_test values ('kept')"

step "Deploy again, which changes nothing"
said=$(ours deploy --yes "${network[@]}" 2>&1) || fail "$said"
[[ $said == *"No changes"* ]] || fail "a second deploy changed something: $said"

step "Update, which keeps the cluster and its password"
ours deploy --yes --max-capacity 2 --backup-days 2 --tag purpose=live-test
expect "the cluster" "$(status db_identifier)" "${clusters[0]}"
expect "the most capacity" "$(cluster ServerlessV2ScalingConfiguration.MaxCapacity)" 2.0
[ "$(password)" = "$first_password" ] || fail "the update changed the password"

step "Destroy, which keeps a snapshot"
snapshot=$(ours destroy --yes | sed -n 's/^Final snapshot: //p')
is_gone || fail "the stack is still there"
expect "the snapshot that RDS lists" "$(snapshots "${clusters[0]}")" "${snapshot:-one that destroy named}"

step "Restore $snapshot"
deploy --from-snapshot "$snapshot"
[ "$(password)" != "$first_password" ] || fail "the restored stack has the old password"
[ -z "$ca" ] || expect "the row from before the destroy" "$(sql 'select word from live_test')" kept

step "Update the restored stack, which keeps its cluster"
ours deploy --yes --backup-days 3
expect "the restored cluster" "$(status db_identifier)" "${clusters[1]}"

step "Destroy, and keep nothing"
ours destroy --yes --no-snapshot
is_gone || fail "the stack is still there"
