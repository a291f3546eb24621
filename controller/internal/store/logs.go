package store

import (
	"context"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/internal/kubeclient"
)

// maxTail bounds the bytes that are read of a log whose lines are huge.
const maxTail = 256 << 10

// A Container is one of a pod's.
type Container struct {
	Pod  *corev1.Pod
	Name string
}

// TailLog returns the last lines of a container's log. They end in "…" if they were too long to be read whole.
func TailLog(ctx context.Context, client *kubeclient.Client, p *corev1.Pod, container string, lines int) (string, error) {
	reply, err := send(ctx, client.Core.Get().Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("log").MaxRetries(0).
		Param("container", container).Param("tailLines", strconv.Itoa(lines)).Param("limitBytes", strconv.Itoa(maxTail)).
		Param("timestamps", "true"))
	var log strings.Builder
	for line := range strings.Lines(string(reply)) {
		// A kubelet that has lost the log says so with status 200. Only the lack of a time tells its words from the step's.
		stamp, text, _ := strings.Cut(line, " ")
		if _, err := time.Parse(time.RFC3339, stamp); err == nil {
			log.WriteString(text)
		}
	}
	if len(reply) >= maxTail {
		log.WriteString("\n…")
	}
	return log.String(), err
}
