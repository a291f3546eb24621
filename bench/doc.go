// Package bench is the load harness behind `oarlock bench`. It gives the same work to Oarlock, to Argo's controller (the
// peer), and to a floor that creates the same pods with no controller at all. It measures each from outside, using real
// processes, a real API server and etcd, and a proxy that counts requests. On request a model takes the API server's place, so that
// the replicas are the limit.
//
// It needs Linux, and Oarlock's programs beside the running one, whose main must call local.Init first.
// docs/reference/performance.md gives the method.
package bench
