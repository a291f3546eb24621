package simulation

import (
	"context"
	"slices"
	"strconv"
	"time"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	releaser = "oarlock release"
	// readDesiredState is the request that a replica makes every second.
	readDesiredState = "GET " + apimodel.ConfigMaps + "/" + home + "/" + install.ConfigMap
	// handBackTimeout is when the administrator gives up on `oarlock release`. That waits for pods, and some pods never end.
	handBackTimeout = 30 * time.Second
)

// desiredState is what the administrator has asked of the installation.
type desiredState struct {
	// counts holds each shard count that was asked for, the latest last.
	counts []int
	// released says that `oarlock release` has been run, which happens at most once. releasing says that it has not been
	// undone yet.
	released, releasing bool
}

// changeDesiredState edits the installation's desired state, as the oarlock commands do.
func (w *world) changeDesiredState(edit func(*install.DesiredState)) {
	p := w.newProcess(administrator + "#" + strconv.Itoa(len(w.everyone)))
	config := w.api.Config(administrator, p.api)
	w.spawn(p, func(ctx context.Context) error {
		connection, err := rest.HTTPClientFor(config)
		if err != nil {
			return err
		}
		client, err := kubeclient.New(config, connection)
		if err == nil {
			_, err = install.ChangeDesiredState(ctx, client, home, func(o *install.DesiredState) error { edit(o); return nil })
		}
		return err
	}, func(err error) {
		w.must(nil, err)
		w.troubleFor(0)
	})
}

func (w *world) reshard() {
	present := w.desired.counts[len(w.desired.counts)-1]
	count := pick(w.random, slices.DeleteFunc([]int{1, 2, 2, 4}, func(n int) bool { return n == present })...)
	w.desired.counts = append(w.desired.counts, count)
	w.Trace.note(notable, "the shard count becomes %d", count)
	w.changeDesiredState(func(o *install.DesiredState) { o.Shards = count })
}

func (w *world) drain(name string) {
	w.changeDesiredState(func(o *install.DesiredState) { o.Drained = append(o.Drained, name) })
	w.afterUnlessOver(w.incidentLength()+w.changeTime(), func() {
		w.changeDesiredState(func(o *install.DesiredState) {
			o.Drained = slices.DeleteFunc(o.Drained, func(drained string) bool { return drained == name })
		})
	})
}

// changeTime is longer than changeDesiredState takes, even if it has to write twice.
func (w *world) changeTime() time.Duration { return 10 * w.plan.Latency }

// release runs `oarlock release`, to its end or until it is interrupted, and later `oarlock release --undo`.
func (w *world) release() {
	if w.desired.released {
		return
	}
	w.desired.released, w.desired.releasing = true, true
	p, began := w.newProcess(releaser), time.Now()
	options := controller.ReleaseOptions{
		Namespace: home, Patience: pick(w.random, nil, new(time.Duration(0))),
		Report: func(progress string) { p.api.post(func() { w.Trace.note(notable, "%s: %s", releaser, progress) }) },
	}
	w.afterUnlessOver(pick(w.random, handBackTimeout, handBackTimeout, w.between(w.plan.Latency, handOver)), p.kill)
	w.spawn(p, func(ctx context.Context) error {
		_, err := controller.Release(ctx, w.api.Config(releaser, p.api), options)
		return err
	}, func(err error) {
		if !p.dead {
			w.checkHandedBack(err, began)
		}
		w.after(w.changeTime()+w.between(time.Millisecond, 2*time.Second), func() {
			w.Trace.note(notable, "the release is undone")
			w.desired.releasing = false
			w.troubleFor(w.changeTime())
			w.changeDesiredState(func(o *install.DesiredState) { o.Release = install.Working })
		})
	})
}

// checkHandedBack checks a hand-back that was not interrupted. If a fault affected a replica meanwhile, a late write may
// have marked an object again, so the objects are not checked.
func (w *world) checkHandedBack(err error, began time.Time) {
	if err != nil {
		w.fail(allHandedBack, "it failed: %v", err)
	}
	// A hand-back needs the shards' Leases to tell which workflows belong to the installation.
	if w.troubleEnds.After(began) || w.Counts[string(epochsForgotten)] > 0 {
		return
	}
	for _, o := range w.api.All(apimodel.Pods) {
		if p := w.pods[o.GetUID()].pod; gated(p) || held(p) {
			w.fail(allHandedBack, "this pod is left: %s", podChange{p})
		}
	}
	for _, o := range w.api.All(apimodel.Workflows) {
		wh := w.workflows[o.GetUID()]
		if !wh.over() && !wh.forged && wh.retries == 0 && wh.writer != wh.wf.Labels[labelUser] && o.GetLabels()[api.LabelShard] != "" {
			w.fail(allHandedBack, "%s still has its shard label", wh.key())
		}
	}
	w.Counts[handBacksChecked]++
}
