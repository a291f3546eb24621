package simulation

import (
	"context"
	"slices"
	"strconv"
	"time"

	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/install"
	kubeclient "oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/test/simulation/internal/apimodel"
)

const (
	releaser = "oarlock release"
	// readOrders is the request that a replica makes every second.
	readOrders = "GET " + apimodel.ConfigMaps + "/" + home + "/" + install.ConfigMap
	// longestRelease is when the administrator gives up on one. It waits for pods, and some never end.
	longestRelease = 30 * time.Second
)

// orders is what the administrator has asked of the installation.
type orders struct {
	// counts holds each shard count that was ordered, the latest last.
	counts []int
	// released says that the run has had its one release, and releasing that its undo has yet to be sent.
	released, releasing bool
}

// order edits the orders as the commands do.
func (w *world) order(edit func(*install.DesiredState)) {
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
	present := w.orders.counts[len(w.orders.counts)-1]
	count := pick(w.dice, slices.DeleteFunc([]int{1, 2, 2, 4}, func(n int) bool { return n == present })...)
	w.orders.counts = append(w.orders.counts, count)
	w.Trace.note(notable, "the shard count becomes %d", count)
	w.order(func(o *install.DesiredState) { o.Shards = count })
}

func (w *world) drain(name string) {
	w.order(func(o *install.DesiredState) { o.Drained = append(o.Drained, name) })
	w.unlessOver(w.spell()+w.orderTime(), func() {
		w.order(func(o *install.DesiredState) {
			o.Drained = slices.DeleteFunc(o.Drained, func(drained string) bool { return drained == name })
		})
	})
}

// orderTime is longer than it takes to give an order, though it be sent twice.
func (w *world) orderTime() time.Duration { return 10 * w.plan.Latency }

// release runs `oarlock release`, to its end or until it is interrupted, and later `oarlock release --undo`.
func (w *world) release() {
	if w.orders.released {
		return
	}
	w.orders.released, w.orders.releasing = true, true
	p, began := w.newProcess(releaser), time.Now()
	options := controller.ReleaseOptions{
		Namespace: home, Patience: pick(w.dice, nil, new(time.Duration(0))),
		Report: func(progress string) { p.api.post(func() { w.Trace.note(notable, "%s: %s", releaser, progress) }) },
	}
	w.unlessOver(pick(w.dice, longestRelease, longestRelease, w.between(w.plan.Latency, handOver)), p.kill)
	w.spawn(p, func(ctx context.Context) error {
		_, err := controller.Release(ctx, w.api.Config(releaser, p.api), options)
		return err
	}, func(err error) {
		if !p.dead {
			w.checkReleased(err, began)
		}
		w.after(w.orderTime()+w.between(time.Millisecond, 2*time.Second), func() {
			w.Trace.note(notable, "the release is undone")
			w.orders.releasing = false
			w.troubleFor(w.orderTime())
			w.order(func(o *install.DesiredState) { o.Release = install.Working })
		})
	})
}

// checkReleased judges a release that has ended by itself. A replica that was in trouble meanwhile may have made a late write.
func (w *world) checkReleased(err error, began time.Time) {
	if err != nil {
		w.fail(allHandedBack, "it failed: %v", err)
	}
	// Only the shards' Leases tell a release which workflows are the installation's.
	if w.troubleEnds.After(began) || w.Counts[string(epochsForgotten)] > 0 {
		return
	}
	for _, o := range w.api.All(apimodel.Pods) {
		if p := w.lives[o.GetUID()].pod; gated(p) || held(p) {
			w.fail(allHandedBack, "this pod is left: %s", podChange{p})
		}
	}
	for _, o := range w.api.All(apimodel.Workflows) {
		if s := w.stories[o.GetUID()]; !s.over() && !s.forged && s.retries == 0 && s.writer != s.wf.Labels[labelUser] && o.GetLabels()[api.LabelShard] != "" {
			w.fail(allHandedBack, "%s still has its shard label", s.key())
		}
	}
	w.Counts[releasesJudged]++
}
