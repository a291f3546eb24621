// Package simulation runs whole replicas against models of the API server, etcd and a Kubernetes node. Time is virtual, and
// every random choice comes from one seed.
//
// The replicas are the production code, down to client-go's transport and etcd's client. They run in a [testing/synctest]
// bubble, where time moves only while every goroutine is blocked. The simulation repeats three things: it lets one event
// happen, such as the arrival of a reply; it waits until every goroutine is blocked again; and it sends the requests that
// resulted, in a fixed order. The order in which Go ran the goroutines therefore has no effect, and a seed replays exactly.
//
// For example, one run goes like this. The seed gives a plan (plan.go): two replicas, one workflow, lost replies and one
// crash. A replica creates a pod. The request goes through the simulated network (network.go), which delivers it to the
// model API server and loses the reply. The server tells the world of the write (world.go), which records it in the pod's
// history (kubelet.go) and checks it against the promises (checks.go). The run passes when all work is done, and fails at
// the first broken promise.
//
// docs/design/testing.md lists the faults and the checks.
package simulation
