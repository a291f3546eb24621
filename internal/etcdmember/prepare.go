package etcdmember

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"oarlock.dev/oarlock/internal/sleep"
)

// The values of etcd's initial-cluster-state.
const (
	found = "new"
	join  = "existing"
)

const (
	askEvery = 500 * time.Millisecond
	// DefaultPatience outlasts a name's absence in the cluster DNS's cache.
	DefaultPatience = 45 * time.Second
)

// Options describe one member.
type Options struct {
	// Config is etcd's configuration as YAML, without initial-cluster-state.
	Config string
	// File is where the complete configuration goes.
	File string
	// Patience is how long a majority with no data waits to hear from the rest, before it founds a cluster.
	Patience time.Duration
	Log      *slog.Logger
}

// Prepare returns once etcd may start from the file. It outlasts any outage of the other members.
func Prepare(ctx context.Context, o Options) error {
	c, err := parseConfig(o.Config)
	if err != nil {
		return fmt.Errorf("etcd's configuration: %w", err)
	}
	state := join
	if !c.hasData() {
		if state, err = chooseState(ctx, c, o); err != nil {
			return err
		}
		o.Log.Info("The member starts with no data", "initial-cluster-state", state)
	}
	return os.WriteFile(o.File, fmt.Appendf(nil, "%s\ninitial-cluster-state: %s\n", o.Config, state), 0o644)
}

func chooseState(ctx context.Context, c config, o Options) (string, error) {
	own, others, err := c.peerURLs()
	if err != nil {
		return "", fmt.Errorf("etcd's configuration: %w", err)
	}
	identity, err := c.Security.info().ClientConfig()
	if err != nil {
		return "", err
	}
	stop, err := answerAsEmpty(c)
	if err != nil {
		return "", err
	}
	defer stop()

	var lastCause string
	var majoritySince time.Time
	for ctx.Err() == nil {
		s := takeSurvey(ctx, identity, others)
		majority := len(s.clientURLs) == 0 && 2*(s.empty+1) > len(others)+1
		if !majority || majoritySince.IsZero() {
			majoritySince = time.Now()
		}
		switch {
		case len(s.clientURLs) > 0:
			if err = rejoin(ctx, identity, s.clientURLs, own, o.Log); err == nil {
				return join, nil
			}
		case s.empty == len(others), majority && time.Since(majoritySince) >= o.Patience:
			return found, nil
		default:
			err = errors.Join(s.faults...)
		}
		if cause := err.Error(); cause != lastCause {
			lastCause = cause
			o.Log.Warn("The member has no data, and waits for the others", "error", err)
		}
		sleep.For(ctx, askEvery)
	}
	return "", ctx.Err()
}
