#!/usr/bin/env bash
# run.sh ARCHIVE RELEASED [TEST FLAGS...]: starts a cluster with a real kubelet, loads the archive of `make images`,
# runs this folder's tests, and takes it all down. It needs root, ../shared, micromamba and `make build`.
# RELEASED is a folder with the released commit's chart/ and image.tar.
set -euo pipefail
archive=$(realpath "$1"); released=$(realpath "$2"); shift 2
cd "$(dirname "$0")"
. ../internal/real-cluster.sh

"$real" load "$dir" "$released/image.tar"
inside ctr -n k8s.io images tag docker.io/library/oarlock:released example.com/oarlock:released >/dev/null
run_tests -released "$released/chart" "$@"
