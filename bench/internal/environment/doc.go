// Package environment sets up what one trial runs in, and removes it afterwards. That is a fresh embedded cluster, or a new
// namespace in the user's cluster. It holds the settings that a controller reads, and a proxy through which the controller
// reaches the API server. A model in this process can take the place of the embedded API server, behind the same proxy.
//
// In the user's cluster nothing is written outside that namespace. The namespace's name is also used as the instance ID, so
// a controller that is installed in the cluster ignores the harness's workflows and pods.
package environment
