// Package simulation runs whole replicas against models of the API server, etcd and a
// node, on a virtual clock, with every choice drawn from one seed.
//
// The replicas are the production code down to client-go's transport and etcd's client.
// They run in a [testing/synctest] bubble, where time moves only while all are blocked.
// The simulation lets one thing happen, such as a reply or a watch's event, waits until all
// are blocked again, and takes the requests that came of it in a fixed order. So the order in
// which Go ran the goroutines does not show, and a seed replays exactly.
//
// docs/design/testing.md lists the faults and the checks.
package simulation
