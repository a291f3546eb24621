package install

// LabelStub marks a pod that `oarlock run --stub` put in place of a real step. The local cluster's node runs such a pod
// without the Secrets, ConfigMaps and volumes that it cannot find.
const LabelStub = "oarlock.dev/stub"
