package recordings

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/test/generate"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	count     = flag.Uint64("workflows", 50, "how many seeds to run")
	output    = flag.String("output", "", "the folder for the recordings; by default, the test's artifacts")
)

const (
	// inFlight is low because Argo signals and labels only ten pods a second, and would fall behind.
	inFlight     = 16
	pollInterval = time.Second
	// resumeAfter is longer than a generated suspend step's duration, so what still waits then waits for a person.
	resumeAfter = 3 * time.Second
	// giveUpAfter is how long a workflow may go without a change to its nodes.
	giveUpAfter = time.Minute
)

var errUnfinished = errors.New("no node changes any more")

func TestArgoRunsRandomWorkflows(t *testing.T) {
	folder := cmp.Or(*output, t.ArtifactDir())
	record(t, folder)
	replay(t, folder)
}

// record runs the seeds that the flags name, and writes their recordings to a folder.
// What Argo does not finish goes to "unfinished" among the test's artifacts.
func record(t *testing.T, folder string) {
	cluster := startCluster(t)
	r := recorder{
		workflows: cluster.Dynamic.Resource(client.Resource("workflows")).Namespace(namespace),
		pods:      cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace),
		person:    client.CLI{Binary: filepath.Join(argoFolder, "argo"), Kubeconfig: cluster.Kubeconfig(), Namespace: namespace},
	}
	aside := filepath.Join(t.ArtifactDir(), "unfinished")
	var unfinished atomic.Uint64
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(inFlight)
	for i := range *count {
		if t.Failed() {
			break
		}
		group.Go(func() error {
			name, err := r.run(ctx, *firstSeed+i)
			switch {
			case errors.Is(err, errUnfinished):
				t.Logf("Argo does not finish %s.", name)
				unfinished.Add(1)
				return r.save(ctx, name, aside)
			case err != nil:
				return fmt.Errorf("seed %d: %w", *firstSeed+i, err)
			}
			return r.save(ctx, name, folder)
		})
	}
	rig.Check(t, group.Wait())
	if t.Failed() {
		t.FailNow()
	}
	t.Logf("Argo finished %d of %d workflows.", *count-unfinished.Load(), *count)
	if unfinished.Load() > *count/2 {
		t.Error("Most workflows did not finish. Run with -artifacts, and read the logs of Argo.")
	}
}

func optionsOf(seed uint64) generate.Options {
	random := rand.New(rand.NewPCG(seed, 1))
	return generate.Options{MaxPods: 4 + random.IntN(9), Daemons: random.IntN(5) == 0, Suspends: random.IntN(10) == 0}
}

type recorder struct {
	workflows, pods dynamic.ResourceInterface
	person          client.Client
}

// run submits a seed's workflow, and returns its name once it and its pods have ended.
func (r recorder) run(ctx context.Context, seed uint64) (string, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(generate.Workflow(seed, optionsOf(seed))); err != nil {
		return "", err
	}
	name := object.GetName()
	if _, err := r.workflows.Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return name, err
	}
	if err := r.awaitEnd(ctx, name); err != nil {
		return name, err
	}
	return name, r.awaitPods(ctx, name)
}

func (r recorder) awaitEnd(ctx context.Context, name string) error {
	var before map[string]api.Phase
	for changed := time.Now(); sleep.For(ctx, pollInterval); {
		object, err := r.workflows.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		wf, err := client.Decode(object)
		if err != nil || wf.Status.Phase.Finished() {
			return err
		}
		phases, suspended := map[string]api.Phase{}, false
		for id, n := range wf.Status.Nodes {
			phases[id], suspended = n.Phase, suspended || n.Type == api.TypeSuspend && n.Phase == api.Running
		}
		switch quiet := time.Since(changed); {
		case !maps.Equal(phases, before):
			before, changed = phases, time.Now()
		case quiet > giveUpAfter:
			return errUnfinished
		case quiet > resumeAfter && suspended:
			if _, err := r.person.Do(ctx, name, client.Action{Verb: client.Resume}); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// awaitPods gives Argo time to stop the pods that outlive their workflow. One that still runs then is saved as it is.
func (r recorder) awaitPods(ctx context.Context, name string) error {
	for start := time.Now(); time.Since(start) < 3*longestRun; sleep.For(ctx, pollInterval) {
		pods, err := r.podsOf(ctx, name)
		if err != nil || !slices.ContainsFunc(pods, unended) {
			return err
		}
	}
	return nil
}

func unended(pod unstructured.Unstructured) bool {
	phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
	return phase != string(corev1.PodSucceeded) && phase != string(corev1.PodFailed)
}

func (r recorder) podsOf(ctx context.Context, name string) ([]unstructured.Unstructured, error) {
	list, err := r.pods.List(ctx, metav1.ListOptions{LabelSelector: api.LabelWorkflow + "=" + name})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// save writes a recording, which appears in the folder whole.
func (r recorder) save(ctx context.Context, name, folder string) error {
	wf, err := r.workflows.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods, err := r.podsOf(ctx, name)
	if err != nil {
		return err
	}
	list := &unstructured.UnstructuredList{Items: append([]unstructured.Unstructured{*wf}, pods...)}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for i := range list.Items {
		list.Items[i].SetManagedFields(nil)
	}
	data, err := list.MarshalJSON()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path+".part", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".part", path+".json")
}
