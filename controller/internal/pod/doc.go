// Package pod turns a template into a Pod, and a Pod into the outcome of its node. Both directions are pure functions.
//
// # Building
//
// [Build] makes the smallest pod that does the job. A plain step is the user's container alone. A helper is added only
// for a feature that needs it: oarlock-exec wraps a command, and oarlock-io moves artifacts and does the work of
// resource, HTTP, data and plugin templates.
//
// Take a container template with an input artifact, an output parameter and an output artifact. Its pod has:
//   - init, which runs oarlock-io to fetch the input and to copy oarlock-exec into a shared folder;
//   - main, in which oarlock-exec runs the user's command, and then reads the parameter's file and packs the artifact;
//   - wait, which runs oarlock-io to store the artifact, and then delivers the report of the step's outputs.
//
// # Assessing
//
// [Assess] reads a pod's status and the report, and returns an [Outcome]. It is not given the template. What it must
// know of that, such as which container delivers the report, Build has stored in the pod as its layout. So any replica
// can assess a pod from the pod alone, also after [Trim].
//
// Scripts and the defaults of outputs may hold a user's secrets, so they are kept out of the pod's metadata.
package pod
