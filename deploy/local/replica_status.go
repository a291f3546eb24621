package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// WaitReady waits until every running replica is ready and every shard is worked by one of them.
// It fails at once if no replica is running.
func (c *Cluster) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()
	var fatal error
	var suspect *process
	err := poll(ctx, func() error {
		running, last := c.runningReplicas()
		if last == nil {
			fatal = errors.New("no replica has been started")
			return nil
		}
		if len(running) == 0 {
			fatal = last.process.failure()
			return nil
		}
		shards, worked := 0, map[int]bool{}
		for _, replica := range running {
			suspect = replica.process
			status, err := replica.readyStatus(ctx)
			if err != nil {
				return fmt.Errorf("%s is not ready: %w", replica.Name(), err)
			}
			shards = status.Shards
			for _, shard := range status.Working {
				worked[shard] = true
			}
		}
		if len(worked) < shards {
			return fmt.Errorf("only %d of %d shards are being worked", len(worked), shards)
		}
		return nil
	})
	if err != nil {
		err = suspect.explain(err)
	}
	return cmp.Or(c.Err(), fatal, err)
}

// ReplicaStatus is what a replica's /status says of its work.
type ReplicaStatus struct {
	Leader bool `json:"leader"`
	// Shards is the installation's count, and Working the replica's share.
	Shards  int   `json:"shards"`
	Working []int `json:"working"`
}

// Status asks the replica, which need not be ready.
func (r *Replica) Status(ctx context.Context) (status ReplicaStatus, err error) {
	body, err := r.Get(ctx, "/status")
	if err != nil {
		return status, err
	}
	err = json.Unmarshal(body, &status)
	return status, err
}

// readyStatus fails unless the replica is ready.
func (r *Replica) readyStatus(ctx context.Context) (ReplicaStatus, error) {
	if _, err := r.Get(ctx, "/readyz"); err != nil {
		return ReplicaStatus{}, err
	}
	return r.Status(ctx)
}

// Get reads a path at the replica's HTTPAddress. Any reply but 200 is an error, which holds its text.
func (r *Replica) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.httpAddress+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(string(bytes.TrimSpace(body)))
	}
	return body, err
}
