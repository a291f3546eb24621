# Sourced by the suites that install the chart on a real kubelet, from their own folder. It starts a cluster in $dir that has
# DNS, volumes, etcd's image and the image archive $archive, and takes it down when the shell exits.
# If KEEP_LOGS names a folder, the cluster's logs are copied there.
real=$(realpath -m ../../../shared/tools/real-cluster)
[ -x "$real" ] || { echo "$0: $real is missing" >&2; exit 1; }
"$real" install
[ -x /opt/helm/bin/helm ] || micromamba create -qy -p /opt/helm -c conda-forge kubernetes-helm kubernetes-client
[ -x /opt/coredns/bin/coredns ] || micromamba create -qy -p /opt/coredns -c conda-forge coredns

dir=$(mktemp -d)
inside() { "$real" exec "$dir" "$@"; }
take_down() {
  local status=$?
  if [ -e "$dir/pid" ]; then
    [ $status -eq 0 ] || { inside kubectl -n oarlock get pods -o wide; tail -n 8 "$dir"/log/pods/oarlock_*/*/*.log; } >&2 || true
    local init; init=$(cat "$dir/pid")
    "$real" down "$dir"
    while [ -e "/proc/$init/ns/mnt" ]; do sleep 0.1; done
  fi
  [ -z "${KEEP_LOGS:-}" ] || cp -r "$dir/log" "$KEEP_LOGS"
  rm -rf "$dir"
  exit $status
}
trap take_down EXIT
trap 'exit 130' INT TERM

go test -c -o "$dir/test" .
"$real" up "$dir"
"$real" load "$dir" "$archive"
image=$(inside ctr -n k8s.io images ls -q | grep /oarlock:)
inside ctr -n k8s.io images tag "$image" example.com/oarlock:first example.com/oarlock:second >/dev/null

# No registry is in reach, so etcd's image is made from the cluster's own etcd, which may need the C library.
mkdir -m 755 "$dir/libraries"
etcd=$(inside which etcd)
ldd "$etcd" 2>/dev/null | grep -oP '/\S+(?= \()' | xargs -r cp -L --parents -t "$dir/libraries" || true
"$real" image "$dir" registry.k8s.io/etcd:3.7.0-0 - "$etcd" "$dir/libraries"

# The cluster has no DNS and no storage class. A volume serves one claim, and is not used again.
cat >"$dir/Corefile" <<END
. {
  bind 10.96.0.1
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $dir/kubeconfig real
  }
}
END
inside /opt/coredns/bin/coredns -conf "$dir/Corefile" </dev/null >"$dir/log/coredns" 2>&1 &
disown
inside kubectl apply -f ../internal/dns.yaml >/dev/null
for n in $(seq 30); do
  mkdir -m 777 "$dir/volume-$n"
  echo "---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: volume-$n},
 spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteOnce], hostPath: {path: $dir/volume-$n}}}"
done | inside kubectl apply -f - >/dev/null

# run_tests FLAGS...: in the background, because bash runs no trap while it waits for a command in the foreground.
run_tests() {
  inside env OARLOCK_TEST_BARE_KUBECONFIG="$dir/kubeconfig" PATH="$PATH:/opt/helm/bin" "$dir/test" -test.v -test.failfast -test.timeout 45m "$@" &
  wait $!
}
