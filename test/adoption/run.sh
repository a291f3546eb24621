#!/usr/bin/env bash
# run.sh ARCHIVE ARGO_BIN ARGO_CHART [TEST FLAGS...]: starts a cluster with a real kubelet, loads the archive of `make images`
# and images of the Argo in the folder ARGO_BIN, runs this folder's tests, and takes it all down.
# It needs root, ../shared, micromamba and `make build`.
set -euo pipefail
archive=$(realpath "$1"); argo=$(realpath "$2"); chart=$(realpath "$3"); shift 3
cd "$(dirname "$0")"
. ../internal/real-cluster.sh

tag=$("$argo/argo" version --short | grep -oP 'v\d+\.\d+\.\d+')
named() { /opt/helm/bin/helm template "$chart" --set "images.tag=$tag" | grep -oP "[\w./-]+/$1:$tag" | head -n 1; }
"$real" image "$dir" "$(named workflow-controller)" workflow-controller "$argo/workflow-controller"
"$real" image "$dir" "$(named argoexec)" argoexec "$argo/argoexec"
"$real" image "$dir" "$(named argocli)" argo "$argo/argo"
inside kubectl apply -f user.yaml >/dev/null

mkdir -p "$dir/s3/logs"
inside rclone serve s3 --addr 10.96.0.1:9000 --auth-key admin,password "$dir/s3" </dev/null >"$dir/log/s3" 2>&1 &
disown
run_tests -argo-chart "$chart" -argo-tag "$tag" -bucket "$dir/s3/logs" "$@"
