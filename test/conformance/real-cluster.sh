#!/usr/bin/env bash
# real-cluster.sh [COMMAND...]: runs COMMAND, by default the conformance tests, beside a cluster
# with a real kubelet and three replicas, and then takes it all down. It needs root and `make build`.
# COMMAND starts in the repository's root, with OARLOCK_TEST_KUBECONFIG and KUBECONFIG set.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$(realpath -m ../shared/tools)
[ -x "$tools/outcomes-cluster" ] || { echo "$0: $tools/outcomes-cluster is missing" >&2; exit 1; }
[ $# -gt 0 ] || set -- go test -count=1 -timeout 30m ./test/conformance

dir=$(mktemp -d)
inside() { "$tools/real-cluster" exec "$dir" "$@"; }

take_down() {
  local status=$?
  [ $status -eq 0 ] || tail -n 5 "$dir"/log/replica-* >&2 || true
  if [ -e "$dir/pid" ]; then
    local init; init=$(cat "$dir/pid")
    "$tools/real-cluster" down "$dir" # The replicas live in its PID namespace, and end with it.
    while [ -e "/proc/$init/ns/mnt" ]; do sleep 0.1; done
  fi
  rm -rf "$dir"
  exit $status
}
trap take_down EXIT
trap 'exit 130' INT TERM

"$tools/real-cluster" install
bin/oarlock manifests >"$dir/manifests.yaml"
"$tools/outcomes-cluster" "$dir" oarlock "$dir/manifests.yaml"
"$tools/real-cluster" image "$dir" oarlock-helper:test - bin/oarlock-exec bin/oarlock-io

# The replicas get the service account's token, and so the permissions of the manifests and no more.
token=$(inside kubectl -n oarlock create token oarlock-controller --duration 24h)
sed -E "s/\"token\": \"[^\"]*\"/\"token\": \"$token\"/" "$dir/kubeconfig" >"$dir/controller.kubeconfig"
grep -qF "$token" "$dir/controller.kubeconfig"

ports=(8081 8082 8083) # The cluster has a network of its own, so these are free.
for port in "${ports[@]}"; do
  inside bin/oarlock-controller --kubeconfig "$dir/controller.kubeconfig" --namespace oarlock --name "replica-$port" \
    --etcd-endpoints http://127.0.0.1:2379 --gossip-address 127.0.0.1:0 --http-address "127.0.0.1:$port" \
    --helper-image oarlock-helper:test --executor-plugins </dev/null >"$dir/log/replica-$port" 2>&1 &
  disown
done
for port in "${ports[@]}"; do
  for ((end = SECONDS + 90; ; )); do
    inside busybox wget -qO /dev/null "http://127.0.0.1:$port/readyz" 2>/dev/null && break
    ((SECONDS < end)) || { echo "$0: replica-$port did not become ready" >&2; exit 1; }
    sleep 0.2
  done
done

# In the background, because bash runs no trap while it waits for a command in the foreground.
inside env OARLOCK_TEST_KUBECONFIG="$dir/kubeconfig" "$@" <&0 &
wait $!
