package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/cmd/internal/console"
	"oarlock.dev/oarlock/cmd/internal/embedded"
	"oarlock.dev/oarlock/cmd/internal/follow"
	"oarlock.dev/oarlock/cmd/internal/gantt"
	"oarlock.dev/oarlock/cmd/internal/submission"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/deploy/local"
)

// terminateTimeout bounds the last request of a run that is being cut short.
const terminateTimeout = 5 * time.Second

// session is the state of one `oarlock run`, from the point where it has something to clean up.
type session struct {
	flags *runFlags
	// ctx ends, with the cause, when anything cuts the run short.
	ctx  context.Context
	stop context.CancelCauseFunc
	// progress is stdout, unless that is kept for JSON. out writes to it.
	progress *os.File
	out      io.Writer
	// cluster is nil with --kubeconfig.
	cluster *embedded.Cluster
}

func newSession(ctx context.Context, flags *runFlags) *session {
	s := &session{flags: flags, progress: os.Stdout}
	if flags.output.json {
		s.progress = os.Stderr
	}
	s.ctx, s.stop = stoppable(ctx)
	s.out = &guardedWriter{out: s.progress, ctx: s.ctx, stop: s.stop}
	return s
}

func (s *session) run(work *submission.Submission, remote *rest.Config) error {
	var err error
	if remote != nil {
		err = s.runOn(remote, work)
	} else {
		err = s.runEmbedded(work)
	}
	// Whatever failed after the run was cut short failed because of that.
	if cause := context.Cause(s.ctx); cause != nil {
		return cause
	}
	if _, ok := errors.AsType[*submission.RefusedError](err); ok {
		return badInput(err)
	}
	return err
}

func (s *session) runEmbedded(work *submission.Submission) (err error) {
	lint := work.Lint
	if s.flags.images.dir != "" {
		lint = work.LintForImages
	}
	if err := checkProblems(os.Stderr, lint()); err != nil {
		return err
	}
	work.Furnish()
	fmt.Fprintf(s.out, "Starting a local cluster with %s.\n%s\n", countOf(int(s.flags.replicas), "replica"), s.flags.images.caveat())
	options := embedded.Options{Options: local.Options{ImageDir: s.flags.images.dir, Mounts: (*[]local.Mount)(&s.flags.mounts)},
		Replicas: int(s.flags.replicas), ArgoVersion: string(s.flags.argoVersion)}
	if s.cluster, err = embedded.Start(s.ctx, options); err != nil {
		return err
	}
	defer func() { err = cmp.Or(s.cluster.Stop(), err) }()
	target, err := submission.NewCluster(s.cluster.RESTConfig())
	if err != nil {
		return err
	}
	return s.submit(target, s.cluster.RESTConfig(), s.cluster.Kubeconfig(), work)
}

func (s *session) runOn(config *rest.Config, work *submission.Submission) error {
	target, err := submission.NewCluster(config)
	if err != nil {
		return badInput(err)
	}
	problems, err := target.Lint(s.ctx, work)
	if err == nil {
		err = checkProblems(os.Stderr, problems)
	}
	if err != nil {
		return err
	}
	return s.submit(target, config, s.flags.cluster.kubeconfig, work)
}

func (s *session) submit(target *submission.Cluster, config *rest.Config, kubeconfig string, work *submission.Submission) error {
	created, err := target.Apply(s.ctx, work)
	if err != nil {
		return err
	}
	run, err := follow.New(config, created)
	if err != nil {
		return err
	}
	if s.flags.trace != "" {
		run.Chart = &gantt.Chart{}
	}
	last, err := s.follow(run, kubeconfig)
	if run.Chart != nil {
		err = errors.Join(err, s.writeTrace(run.Chart))
	}
	if s.flags.artifacts != "" && last.Workflow != nil {
		err = errors.Join(err, s.keepArtifacts(last.Workflow))
	}
	if s.flags.output.json {
		// A timeout has ended the context, but the result must still be written in full, however slowly it is read.
		ctx, stop := stoppable(context.Background())
		defer stop(nil)
		if printJSON(&guardedWriter{out: os.Stdout, ctx: ctx, stop: stop}, last.Object.Object) != nil {
			return context.Cause(ctx)
		}
	}
	if err == nil && last.Workflow.Status.Phase != api.Succeeded {
		return &exitError{code: exitFailed}
	}
	return err
}

// follow shows the workflow until it ends, or the run is cut short.
func (s *session) follow(run *follow.Run, kubeconfig string) (follow.Snapshot, error) {
	display := console.Open(console.Options{
		Out: s.progress, Writer: s.out, In: os.Stdin, Kubeconfig: kubeconfig,
		Answer: run.Answer, Interrupt: func() { s.stop(bySignal(syscall.SIGINT)) },
	})
	defer display.Close()
	if s.cluster != nil {
		defer s.supervise(display)()
	}
	if limit := s.flags.timeout; limit > 0 {
		timeUp := &exitError{code: exitTimeout, cause: fmt.Errorf("timed out after %s", limit)}
		defer time.AfterFunc(limit, func() { s.stop(timeUp) }).Stop()
	}
	last, err := run.Wait(s.ctx, display)
	if err != nil && s.ctx.Err() != nil && s.cluster == nil {
		s.terminate(run, display)
	}
	return last, err
}

// supervise ends the run if the embedded cluster dies, until the returned function is called.
func (s *session) supervise(display follow.Display) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var supervisor sync.WaitGroup
	supervisor.Go(func() {
		if err := s.cluster.Supervise(ctx, display.Note); ctx.Err() == nil {
			s.stop(err)
		}
	})
	return func() {
		cancel()
		supervisor.Wait()
	}
}

// terminate keeps a workflow on another cluster from outliving its run.
func (s *session) terminate(run *follow.Run, display follow.Display) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), terminateTimeout)
	defer cancel()
	if err := run.Terminate(ctx); err != nil {
		display.Note("The workflow may still be running, since it could not be terminated: " + err.Error())
		return
	}
	display.Note("The workflow has been told to terminate.")
}
