package client

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// maxConflicts is how often a command is repeated when it fails with a conflict.
const maxConflicts = 20

var (
	refusal  = regexp.MustCompile(`Cannot retry a workflow in phase|To retry a succeeded|cannot shutdown a completed|cannot suspend completed|must be Failed/Error`)
	conflict = regexp.MustCompile(`the object has been modified|timed out waiting for the condition`)
)

// CLI calls the argo binary. KFP's verbs, which that lacks, go to Replay.
type CLI struct {
	Binary, Kubeconfig, Namespace string
	Replay                        Replay
}

// Do implements Client.
func (c CLI) Do(ctx context.Context, name string, action Action) (string, error) {
	if strings.HasPrefix(string(action.Verb), "kfp") {
		return c.Replay.Do(ctx, name, action)
	}
	args := append(arguments(name, action), "--kubeconfig", c.Kubeconfig, "--namespace", c.Namespace)
	for conflicts := 0; ; conflicts++ {
		var stderr bytes.Buffer
		command := exec.CommandContext(ctx, c.Binary, args...)
		command.Stderr = &stderr
		stdout, err := command.Output()
		switch {
		case err == nil && action.Verb == Resubmit:
			return string(bytes.TrimSpace(stdout)), nil
		case err == nil:
			return name, nil
		case refusal.Match(stderr.Bytes()):
			return name, ErrRefused
		case !conflict.Match(stderr.Bytes()) || conflicts == maxConflicts:
			return name, fmt.Errorf("%s: %w: %s", command, err, &stderr)
		}
	}
}

func arguments(name string, a Action) []string {
	args := append(strings.Fields(string(a.Verb)), name)
	for flag, wanted := range map[string]bool{
		"--node-field-selector=" + a.Selector: a.Selector != "",
		"--restart-successful":                a.Selector != "" && a.Verb == Retry,
		"--parameter=" + a.Parameter:          a.Parameter != "" && a.Verb != NodeSet,
		"--output-parameter=" + a.Parameter:   a.Parameter != "" && a.Verb == NodeSet,
		"--message=" + a.Message:              a.Message != "",
		"--memoized":                          a.Memoized,
		"--force":                             a.Force,
		"--output=name":                       a.Verb == Resubmit,
	} {
		if wanted {
			args = append(args, flag)
		}
	}
	return args
}
