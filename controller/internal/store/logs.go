package store

import (
	"bytes"
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/internal/kubeclient"
)

// maxTail bounds the bytes that are read of a log whose lines are huge.
const maxTail = 256 << 10

// TailLog returns the last lines of a container's log. They end in "…" if they were too long to be read whole.
func TailLog(ctx context.Context, client *kubeclient.Client, p *corev1.Pod, container string, lines int) (string, error) {
	log, err := send(ctx, client.Core.Get().Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("log").
		Param("container", container).Param("tailLines", strconv.Itoa(lines)).Param("limitBytes", strconv.Itoa(maxTail)).MaxRetries(0))
	// A kubelet answers so, with status 200, for a container that it has removed.
	if bytes.HasPrefix(log, []byte("unable to retrieve container logs for ")) {
		return "", nil
	}
	if len(log) >= maxTail {
		log = append(log, "\n…"...)
	}
	return string(log), err
}
