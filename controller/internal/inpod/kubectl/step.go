package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"k8s.io/client-go/util/retry"

	"oarlock.dev/oarlock/controller/internal/inpod/job"
)

// envTransientPattern is Argo's variable for further errors to retry.
const envTransientPattern = "TRANSIENT_ERROR_PATTERN"

// Step is a resource template, and the pod that runs it. Its Manifest is the text, even with ManifestFrom.
type Step struct {
	job.ResourceCall
	Workflow, WorkflowUID string
	PodUID                string
	// Dir is a writable folder, for the manifest and kubectl's cache.
	Dir string
	Log io.Writer
}

// Run returns the step's output parameters. It returns as soon as ctx ends, and writes nothing to the log after that.
func Run(ctx context.Context, s Step) (map[string]string, error) {
	log := &stepLog{to: s.Log}
	defer log.close()
	s.Log = log

	// kubectl's commands take no context, so one that is stopped is left behind for the process's exit to end.
	var outputs map[string]string
	done := make(chan error, 1)
	go func() {
		var err error
		outputs, err = run(ctx, s)
		done <- err
	}()
	select {
	case err := <-done:
		return outputs, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func run(ctx context.Context, s Step) (map[string]string, error) {
	conditions, err := s.Conditions()
	if err := cmp.Or(s.CheckAction(), err); err != nil {
		return nil, err
	}
	path := filepath.Join(s.Dir, "manifest.yaml")
	args, err := arguments(&s.Resource, path)
	if err != nil {
		return nil, err
	}
	manifest, err := s.manifest()
	if err != nil {
		return nil, fmt.Errorf("manifest: %w", err)
	}
	if err := os.WriteFile(path, manifest, 0o600); err != nil {
		return nil, err
	}

	var c *command
	err = retry.OnError(retry.DefaultBackoff, matchesTransientPattern, func() error {
		s.say("%s", commandLine(args))
		c = newCommand(ctx, s)
		return c.execute(args)
	})
	if err != nil {
		return nil, fmt.Errorf("no more retries %w", err) // Argo's words, which retry expressions may match.
	}
	printed, err := parseOutput(c.out.Bytes())
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(printed.text) {
		s.say("%s", strings.TrimSpace(line))
	}
	for _, o := range printed.objects {
		s.say("%s %s: done", s.Action, describe(o))
	}
	if err := await(ctx, s, conditions, printed.objects, c.refresh); err != nil {
		return nil, err
	}
	return takeOutputs(ctx, s.Outputs, printed)
}

func matchesTransientPattern(err error) bool {
	pattern := os.Getenv(envTransientPattern)
	matches, _ := regexp.MatchString(pattern, err.Error()) // As in Argo, an invalid pattern matches nothing.
	return pattern != "" && matches
}

func (s Step) say(format string, args ...any) {
	fmt.Fprintf(s.Log, job.Program+": "+format+"\n", args...)
}

// stepLog lets kubectl's goroutines share a writer, and drops what they write once it is closed.
type stepLog struct {
	mu sync.Mutex
	to io.Writer
}

func (l *stepLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.to.Write(p)
}

func (l *stepLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.to = io.Discard
}
