//go:build linux

package node

import (
	"bytes"
	"context"
	"io"
	"os"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/deploy/local/internal/podlog"
)

// A kubelet's limits on termination messages.
const (
	maxMessageBytes    = 4096     // the last of the file
	maxPodMessageBytes = 12 << 10 // shared evenly; the first of each
	maxLogMessageBytes = 2048
	maxLogMessageLines = 80
)

func (c *container) terminationFile() string { return c.run.inMemory("termination", c.spec.Name) }

func (c *container) terminationMessage(log *podlog.Log, exitCode int32) string {
	// A message that cannot be read is one that was not left.
	var message []byte
	if file, err := os.Open(c.terminationFile()); err == nil {
		defer file.Close()
		_, _ = file.Seek(-maxMessageBytes, io.SeekEnd)
		message, _ = io.ReadAll(io.LimitReader(file, maxMessageBytes))
	}
	if len(message) == 0 && exitCode != 0 && c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		var tail bytes.Buffer
		_ = log.Copy(context.Background(), &tail, podlog.Options{TailLines: new(int64(maxLogMessageLines))})
		message = tail.Bytes()[max(0, tail.Len()-maxLogMessageBytes):]
	}
	share := maxPodMessageBytes / (len(c.run.pod.Spec.InitContainers) + len(c.run.pod.Spec.Containers))
	// A kubelet's patch is JSON, which replaces each byte that is not UTF-8. So does a conversion to runes.
	return string([]rune(string(message[:min(len(message), share)])))
}
