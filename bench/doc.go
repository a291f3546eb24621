// Package bench is the load harness behind `oarlock bench`. It measures Oarlock, Argo's controller and a floor with
// no engine from outside, on the same work: real processes, a real API server and etcd, and a proxy that counts.
//
// It needs Linux, and Oarlock's programs beside the running one, whose main must call local.Init first.
// docs/reference/performance.md gives the method.
package bench
