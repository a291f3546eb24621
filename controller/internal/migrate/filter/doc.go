// Package filter is the sidecar that keeps Oarlock's namespaces from Argo's controller. docs/design/split.md has the design.
//
// The controller's kubeconfig leads to the filter, which passes each request on to the API server with the controller's own
// token. It takes what is not Argo's out of lists and watches (reply.go, view.go), and refuses writes to it (proxy.go).
//
// Argo keeps locks and queues in memory, and takes a workflow that leaves its watch for deleted. So the view never changes
// while a controller runs. The filter records the view on its pod before it passes anything on, and when the split asks for
// another, it stops passing requests and deletes the pod (pod.go). A restart would cost CronWorkflows a scheduled time,
// so the filter has Argo catch up on that (cron.go).
package filter
