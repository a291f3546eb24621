// Package sandbox runs commands as containers: in a copy-on-write view of this machine's files or of an unpacked image,
// with a PID namespace each, and a network namespace for each pod. It knows nothing of Kubernetes. It keeps mistakes
// away from the host, and is no defence against hostile code.
//
// The caller must have been started with [Isolate]. It is then process 1 of a PID namespace and has a mount namespace
// of its own, so every container and mount ends with it. It stays in the host's network; the pods' network is apart.
//
// Namespaces belong to threads. Work inside one is done on a thread that is thrown away afterwards.
package sandbox
