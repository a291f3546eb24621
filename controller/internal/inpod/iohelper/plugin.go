//go:build linux

package iohelper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/inpod/exechelper"
	"oarlock.dev/oarlock/controller/internal/inpod/job"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	pluginTimeout = 30 * time.Second
	// pluginStartGrace is how long a plugin may refuse connections, as it starts, or say that it is unavailable.
	pluginStartGrace = time.Minute
	pluginPoll       = 200 * time.Millisecond
)

var errUnavailable = errors.New("503 Service Unavailable")

// pluginReply is a plugin's answer. One with no node leaves the template to the next plugin.
type pluginReply struct {
	Node *struct {
		Phase, Message, Progress string
		Outputs                  struct {
			Result     *string
			Parameters []struct {
				Name  string
				Value json.RawMessage
			}
			Artifacts []json.RawMessage
		}
	}
	Requeue metav1.Duration
}

func (h *helper) runPlugin(ctx context.Context, c *job.Call, report *wire.Report) error {
	d := &c.Deliver
	workflow := metav1.ObjectMeta{Name: d.Workflow, Namespace: d.Namespace, UID: types.UID(d.WorkflowUID)}
	args, err := json.Marshal(struct {
		Workflow metav1.PartialObjectMetadata `json:"workflow"`
		Template json.RawMessage              `json:"template"`
	}{metav1.PartialObjectMetadata{ObjectMeta: workflow}, c.Plugin.Template})
	if err != nil {
		return err
	}
	for _, plugin := range c.Plugin.Plugins {
		reply, err := h.follow(ctx, plugin, args)
		if err != nil {
			return fmt.Errorf("plugin %s: %w", plugin.Container, err)
		}
		if reply.Node != nil {
			return reply.fill(report)
		}
	}
	return errors.New("no plugin executed the template")
}

// follow asks a plugin again for as long as it says to.
func (h *helper) follow(ctx context.Context, plugin job.Plugin, args []byte) (*pluginReply, error) {
	token, err := os.ReadFile(h.tokenPath(plugin.Container))
	if err != nil {
		return nil, err
	}
	for answered := time.Now(); ; {
		reply, err := ask(ctx, plugin.Port, string(token), args)
		wait := pluginPoll
		unavailable := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errUnavailable)
		switch {
		case unavailable && time.Since(answered) < pluginStartGrace:
		case err != nil, reply.Node == nil, reply.finished():
			return reply, err
		case reply.Requeue.Duration <= 0:
			return nil, fmt.Errorf("it left the node %q, and gave no requeue", reply.Node.Phase)
		default:
			h.say("%s: %s", reply.Node.Phase, reply.Node.Message)
			wait, answered = reply.Requeue.Duration, time.Now().Add(reply.Requeue.Duration)
		}
		if !sleep.For(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

func ask(ctx context.Context, port int32, token string, args []byte) (*pluginReply, error) {
	url := fmt.Sprintf("http://localhost:%d/api/v1/template.execute", port)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(args))
	if err != nil {
		return nil, err
	}
	request.Header, request.Close = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}, true
	response, err := (&http.Client{Timeout: pluginTimeout}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := readReply(response.Body)
	reply := &pluginReply{}
	switch {
	case err != nil, response.StatusCode == http.StatusNotFound:
		return reply, err
	case response.StatusCode == http.StatusOK:
		return reply, json.Unmarshal(body, reply)
	case response.StatusCode == http.StatusServiceUnavailable:
		return nil, fmt.Errorf("%w: %s", errUnavailable, body)
	}
	return nil, errors.New(strings.TrimSuffix(response.Status+": "+string(body), ": "))
}

func (r *pluginReply) finished() bool {
	return r.Node.Phase == wire.Succeeded || r.Node.Phase == wire.Failed || r.Node.Phase == wire.Errored
}

func (r *pluginReply) fill(report *wire.Report) error {
	n := r.Node
	if len(n.Outputs.Artifacts) > 0 {
		return errors.New("the plugin's node has outputs.artifacts, which Oarlock does not take from a plugin")
	}
	report.Verdict = &wire.Verdict{Phase: n.Phase, Message: exechelper.Brief(n.Message)}
	report.Result, report.Progress, report.Parameters = n.Outputs.Result, n.Progress, map[string]string{}
	for _, p := range n.Outputs.Parameters {
		// A value that is not a string is its JSON.
		var text string
		if json.Unmarshal(p.Value, &text) != nil {
			text = string(p.Value)
		}
		report.Parameters[p.Name] = text
	}
	return nil
}
