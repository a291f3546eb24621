package follow

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/internal/sleep"
)

// stream is one container's log.
type stream struct {
	logs           *logs
	pod, container string
	show           func(line string)
	// shown counts the lines to skip when the log is opened again.
	shown int
}

func (s *stream) read(ctx context.Context) error {
	select {
	case s.logs.open <- struct{}{}:
		defer func() { <-s.logs.open }()
	case <-ctx.Done():
		return nil
	}
	for attempt := 1; ; attempt++ {
		before := s.shown
		err := s.readOnce(ctx)
		if s.shown > before {
			attempt = 0
		}
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || attempt == maxAttempts || !sleep.For(ctx, retryDelay) {
			return err
		}
	}
}

func (s *stream) readOnce(ctx context.Context) error {
	body, err := s.logs.run.pods.GetLogs(s.pod, &corev1.PodLogOptions{Container: s.container, Follow: true}).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	return s.copyLines(body, func() bool { return ctx.Err() != nil })
}

// copyLines shows the lines that are new. An unfinished one is shown only if there will be no other attempt.
func (s *stream) copyLines(body io.Reader, stopping func() bool) error {
	reader := bufio.NewReaderSize(body, maxLine)
	for number := 1; ; number++ {
		line, err := reader.ReadSlice('\n')
		ended := errors.Is(err, io.EOF)
		more := err == nil || errors.Is(err, bufio.ErrBufferFull)
		if number > s.shown && len(line) > 0 && (more || ended || stopping()) {
			s.show(strings.TrimRight(string(line), "\r\n"))
			s.shown++
			s.logs.lines.Add(1)
		}
		if ended {
			return nil
		}
		if !more {
			return err
		}
	}
}
