//go:build linux

package chaos

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

const (
	// mostOpen limits the unfinished workflows. On a slow machine the backlog would otherwise grow until faults made no
	// difference.
	mostOpen = 150
	// clients is how many submissions, and deletions, are made at once.
	clients = 4
	// maxReports keeps a fault that hits hundreds of workflows readable.
	maxReports = 10
)

// load submits workflows, and deletes each once the replicas have finished it and collected its pods.
type load struct {
	bed       *bed
	workflows dynamic.ResourceInterface
	marks     string
	// named and streamed count the workflows that have been begun, in all and from the mix.
	named, streamed atomic.Int64

	mu        sync.Mutex
	submitted map[string]shape
	open      map[string]bool
}

func (b *bed) newLoad() *load {
	l := &load{bed: b, marks: b.file("marks"), submitted: map[string]shape{}, open: map[string]bool{}}
	l.workflows = dynamic.NewForConfigOrDie(b.cluster.RESTConfig()).Resource(client.Resource("workflows")).Namespace(metav1.NamespaceDefault)
	rig.Check(b.t, os.Mkdir(l.marks, 0o755))
	go func() {
		for b.sleep(pollInterval) == nil {
			l.deleteFinished()
		}
	}()
	return l
}

func (l *load) count() (submitted, open int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.submitted), len(l.open)
}

func (l *load) done() int {
	submitted, open := l.count()
	return submitted - open
}

// submit retries for long enough to survive a restart of the API server.
func (l *load) submit(s shape) (name string, err error) {
	name = fmt.Sprintf("%s-%d", s.name, l.named.Add(1))
	object, err := s.object(name, l.marks)
	if err != nil {
		return "", err
	}
	// With no time-out, no request is left to land later, when the workflow has come and gone.
	var last error
	err = l.bed.await("the API server to take "+name, func() bool {
		_, last = l.workflows.Create(l.bed.ctx, object, metav1.CreateOptions{})
		return last == nil || apierrors.IsAlreadyExists(last)
	})
	if err != nil {
		return "", fmt.Errorf("%w: %w", err, last)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.submitted[name], l.open[name] = s, true
	return name, nil
}

// stream submits a workflow each interval, until ctx ends.
func (l *load) stream(ctx context.Context, interval time.Duration) error {
	for due := time.Now(); ctx.Err() == nil; due = due.Add(interval) {
		err := l.bed.await("the backlog to shrink", func() bool {
			_, open := l.count()
			return open < mostOpen || ctx.Err() != nil
		})
		if err != nil {
			return l.describeLeftOver(err)
		}
		if _, err := l.submit(mix[int(l.streamed.Add(1)-1)%len(mix)]); err != nil {
			return err
		}
		time.Sleep(time.Until(due))
	}
	return nil
}

// deleteFinished deletes only workflows that are finished and whose pods are gone, so that a deletion cannot hide a leak.
func (l *load) deleteFinished() {
	l.mu.Lock()
	open := slices.Collect(maps.Keys(l.open))
	l.mu.Unlock()
	var deletions errgroup.Group
	deletions.SetLimit(clients)
	for _, name := range slices.DeleteFunc(open, func(name string) bool { return !l.bed.objects.over(name) }) {
		deletions.Go(func() error {
			if err := l.workflows.Delete(l.bed.ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.open, name)
			return nil
		})
	}
	_ = deletions.Wait() // The next call tries again.
}

// span starts a workflow that runs until it is let go.
func (l *load) span() (letGo func() error, err error) {
	name, err := l.submit(spanning)
	if err != nil {
		return nil, err
	}
	letGo = func() error { return os.WriteFile(filepath.Join(l.marks, name+".go"), nil, 0o644) }
	return letGo, l.bed.await(name+" to start", func() bool { return l.runs()[name+" one"] > 0 })
}

// drain waits, for as long as there is progress, until no workflow, pod or task result is left.
func (l *load) drain() error {
	o := l.bed.objects
	for {
		if err := o.catchUp(); err != nil {
			return err
		}
		left, done := len(o.leftOver()), l.done()
		if _, open := l.count(); left == 0 && open == 0 {
			return nil
		}
		if err := l.bed.await("any progress after the faults", func() bool { return l.done() > done || len(o.leftOver()) < left }); err != nil {
			return l.describeLeftOver(err)
		}
	}
}

func (l *load) describeLeftOver(err error) error {
	left := l.bed.objects.leftOver()
	return fmt.Errorf("%w, with %d objects stuck or leaked:\n%s", err, len(left), firstFew(left))
}

func firstFew(lines []string) string { return strings.Join(lines[:min(len(lines), maxReports)], "\n") }

// runs counts the lines that the steps wrote.
func (l *load) runs() map[string]int {
	text, _ := os.ReadFile(filepath.Join(l.marks, "runs")) // There is no file before the first run.
	counts := map[string]int{}
	for line := range strings.Lines(string(text)) {
		counts[strings.TrimSpace(line)]++
	}
	return counts
}

// check judges every workflow so far, by its steps' own records and by each of its versions. The load must have drained.
func (l *load) check() (summary string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	runs, faults := l.runs(), l.bed.objects.Faults()
	steps, handedOver := 0, 0
	for name, s := range l.submitted {
		wf := l.bed.objects.Workflow(name)
		if wf.Status.Phase != api.Succeeded {
			faults = append(faults, fmt.Sprintf("%s ended %s at %s: %s, under %v", name, wf.Status.Phase, wf.Finished, wf.Status.Message, wf.Terms))
		}
		if len(wf.Terms) > 1 {
			handedOver++
		} else if s.name == spanning.name {
			faults = append(faults, name+" never changed hands")
		}
		for _, word := range s.runs {
			run := name + " " + word
			steps++
			if runs[run] != 1 {
				faults = append(faults, fmt.Sprintf("%q ran %d times", run, runs[run]))
			}
			delete(runs, run)
		}
	}
	for run := range runs {
		faults = append(faults, fmt.Sprintf("%q should not have run", run))
	}
	if len(faults) > 0 {
		err = fmt.Errorf("%d promises were broken:\n%s", len(faults), firstFew(faults))
	}
	return fmt.Sprintf("%d workflows, %d of them under several owners; %d steps; %d broken promises", len(l.submitted), handedOver, steps, len(faults)), err
}
