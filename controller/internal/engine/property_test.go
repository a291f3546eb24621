package engine_test

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/engine"
	"oarlock.dev/oarlock/test/generate"
)

var seeds = flag.Uint64("seeds", 40, "how many random workflows each property test runs")

// eachSeed runs a test on random workflows. The world checks the invariants on every reconcile.
func eachSeed(t *testing.T, test func(*world, *rand.Rand)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, generate.Workflow(seed, generate.Options{MaxPods: 12, Daemons: seed%2 == 0, Suspends: seed%3 == 0}))
			w.behave = predicted
			test(w, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// predicted gives each pod a duration of its own, some long enough to be recorded as running.
func predicted(p *corev1.Pod) behaviour {
	result := generate.Predict(mainContainer(p).Env)
	h := fnv.New32a()
	_, _ = h.Write([]byte(p.Name))
	b := behaviour{exitCode: result.ExitCode, stdout: result.Stdout, output: result.Output, lasts: time.Duration(h.Sum32()%6) * 400 * time.Millisecond}
	if result.Daemon {
		b.lasts = never
	}
	return b
}

// runOut runs the workflow to its end, and resumes it whenever it waits for a person.
func (w *world) runOut() {
	w.t.Helper()
	for !w.until(w.finished) {
		if !slices.ContainsFunc(w.last.Waits, func(wait engine.Wait) bool { return wait.Kind == engine.WaitPerson }) {
			w.t.Fatalf("the workflow hangs:\n%s", w.tree())
		}
		w.resume()
	}
}

// runSome makes up to n reconciles.
func (w *world) runSome(n int) {
	w.t.Helper()
	if n > 0 {
		w.until(func() bool { n--; return n == 0 })
	}
}

func TestRandomWorkflowsEnd(t *testing.T) {
	eachSeed(t, func(w *world, _ *rand.Rand) {
		w.runOut()
		for _, n := range w.wf().Status.Nodes {
			if n.Phase == api.Error || n.Message == "ended with the template that encloses it" {
				w.t.Fatalf("%s did not run properly:\n%s", n.Name, w.tree())
			}
		}
	})
}

func TestRandomShutdownsEndAtOnce(t *testing.T) {
	eachSeed(t, func(w *world, random *rand.Rand) {
		if w.runSome(random.IntN(12)); w.finished() {
			return
		}
		if random.IntN(3) == 0 {
			w.patchSpec("suspend", true)
		}
		way := random.IntN(3)
		w.shutDown(way)
		before := len(w.started)
		if w.reconcile(); way == terminate && !w.finished() {
			w.t.Fatalf("the workflow outlived Terminate:\n%s", w.tree())
		}
		live := slices.Clone(w.started[before:])
		for _, p := range w.pods {
			live = append(live, p)
		}
		w.runOut()
		for _, p := range append(live, w.started[before:]...) {
			if !p.exitHandler {
				w.t.Fatalf("%s ran after the shutdown:\n%s", p.nodeName, w.tree())
			}
		}
	})
}

const (
	stop = iota
	terminate
	zeroDeadline
)

func (w *world) shutDown(way int) *world {
	if way == zeroDeadline {
		return w.patchSpec("activeDeadlineSeconds", 0)
	}
	return w.patchSpec("shutdown", []string{"Stop", "Terminate"}[way])
}

func TestRandomClientsAndLosses(t *testing.T) {
	eachSeed(t, func(w *world, random *rand.Rand) {
		// With a log to store, the nodes of stopped steps and of daemons stay open for a while.
		if random.IntN(3) == 0 {
			parse(w.t, `{archiveLogs: true, s3: {endpoint: e, bucket: b}}`, &w.cfg.ArtifactRepository)
		}
		for range 3 {
			for range 3 {
				w.runSome(random.IntN(6))
				w.disturb(random)
			}
			if w.runOut(); w.wf().Status.Phase == api.Succeeded {
				return
			}
			w.retryAndCheck(random)
		}
		w.runOut()
	})
}

func (w *world) disturb(random *rand.Rand) {
	if w.finished() {
		return
	}
	var victim *fakePod
	if i := slices.IndexFunc(w.started, func(p *fakePod) bool { return p.stage < 2 && random.IntN(2) == 0 }); i >= 0 {
		victim = w.started[i]
	}
	switch choice := random.IntN(9); {
	case choice < 3:
		w.shutDown(choice)
	case choice == 3:
		w.patchSpec("activeDeadlineSeconds", random.IntN(8)+1)
	case choice == 4:
		w.patchSpec("suspend", true)
	case choice == 5:
		w.patchSpec("parallelism", random.IntN(2)+1)
	case victim != nil && victim.stage == 0 && choice == 6:
		victim.lose(engine.PodFact{NeverStarted: true})
	case victim != nil:
		victim.lose(engine.PodFact{Gone: true})
	}
}

// retryAndCheck retries in one of the clients' ways, and checks that no pod that it kept runs again.
func (w *world) retryAndCheck(random *rand.Rand) {
	[]func() *world{func() *world { return w.argoRetry() }, w.kfpRetry, w.resubmitMemoized}[random.IntN(3)]()
	kept := map[string]bool{}
	for _, n := range w.wf().Status.Nodes {
		kept[n.Name] = n.Phase.Finished() && n.Phase != api.Omitted && n.PodIP == ""
	}
	before := len(w.started)
	w.runSome(random.IntN(20) + 1)
	for _, p := range w.started[before:] {
		if kept[p.nodeName] {
			w.t.Fatalf("%s ran again:\n%s", p.nodeName, w.tree())
		}
	}
}
