// Package recordings has the real controller of one version of Argo run random workflows, saves each as it ended, and replays it.
//
// The API server is real, but no container runs: a stand-in for the kubelet and for Argo's executor reports
// the results that generate.Predict gives. A recording, NAME.json, is a v1 List of the Workflow and then its Pods,
// without their managedFields. A workflow that Argo does not finish is counted, and gets no recording.
//
// OARLOCK_TEST_ARGO_BIN names a folder with Argo's argo and workflow-controller, without which the test skips.
// OARLOCK_TEST_ARGO_CRDS may name a folder with that version's CRDs, and OARLOCK_TEST_ARGO_VERSION is the version to follow.
package recordings
