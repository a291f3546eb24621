// Command oarlock-controller is one replica of the workflow controller. See docs/reference/configuration.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"oarlock.dev/oarlock/cmd/internal/runtimetuning"
	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/telemetry"
)

const (
	program = "oarlock-controller"
	// flushTimeout bounds the export of the last spans.
	flushTimeout = 2 * time.Second

	exitFailed   = 1
	exitBadFlags = 2
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "filter" {
		if err := runFilter(os.Args[2:]); err != nil && !errors.Is(err, pflag.ErrHelp) {
			exit(exitFailed, err)
		}
		return
	}
	settings, err := parse(os.Args[1:], os.Getenv)
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err != nil {
		exit(exitBadFlags, err)
	}
	if settings.version {
		fmt.Println(program, "version", install.Version)
		return
	}
	log, err := telemetry.NewLogger(os.Stderr, settings.logLevel, settings.logFormat)
	if err != nil {
		exit(exitBadFlags, err)
	}
	log = log.With("replica", settings.Name)
	err = run(settings, log)
	if errors.Is(err, controller.ErrHung) {
		log.Warn("Restarting, to be rid of a reconcile that has hung")
		err = errors.Join(err, restart())
	}
	if err != nil {
		exit(exitFailed, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
	os.Exit(code)
}

func run(s *settings, log *slog.Logger) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	defer func() {
		// A signal that came while the replica was leaving still ends the process.
		if ctx.Err() != nil && errors.Is(err, controller.ErrHung) {
			err = nil
		}
	}()
	context.AfterFunc(ctx, stop) // A second signal kills.

	slog.SetDefault(log)
	if err := telemetry.RouteKlog(log, s.klogLevel); err != nil {
		return err
	}
	for _, warning := range s.warnings {
		log.Warn(warning)
	}
	if s.prepareEtcd != "" {
		return prepareEtcd(ctx, s.prepareEtcd, log)
	}
	if s.release && appliedAsAJob(log) {
		return nil
	}
	providers, err := telemetry.Start(ctx, program, s.Name, log)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := providers.Shutdown(ctx); err != nil {
			log.Warn("The last spans were not exported", "error", err)
		}
	}()

	options := s.Options
	options.Log, options.Metrics, options.LookupEnv = log, providers.Metrics, os.LookupEnv
	if options.REST, err = s.cluster.ClientConfig(); err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	if s.release {
		handBack := controller.ReleaseOptions{Namespace: s.Namespace, Report: func(progress string) { log.Info(progress) }}
		released, err := controller.Release(ctx, options.REST, handBack)
		log.Info("Handed back", "workflows", released.Workflows, "pods", released.Pods)
		return err
	}
	runtimetuning.Start(os.Getenv)
	options.REST.Dial = runtimetuning.Dial
	go createCRDs(ctx, options.REST, log)
	return controller.Run(ctx, options)
}
