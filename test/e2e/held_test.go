package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"oarlock.dev/oarlock/internal/proxy"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	loadName = regexp.MustCompile(`load-\d{4}`)
	loadPod  = regexp.MustCompile(`load-\d{4}-(one|two)-`)
)

// workflowOf names the load's workflow that a write is about.
func workflowOf(w proxy.Write) string { return loadName.FindString(w.Path + string(w.Body)) }

// stepOf names the step whose pod a write creates.
func stepOf(w proxy.Write) string {
	if match := loadPod.FindSubmatch(w.Body); match != nil {
		return string(match[1])
	}
	return ""
}

// hostage is a workflow whose owner is cut off at one write of its first step.
type hostage struct {
	kind string
	// late says that the write is delivered after the workflow's end, and not during its second step.
	late bool

	workflow string
	held     atomic.Bool
	// deliver lets the held write go, and deliverRest those that the owner sent after it.
	deliver, deliverRest chan struct{}
	answer               atomic.Int64
}

// holder takes the next workflows that a replica starts as its hostages.
type holder struct {
	mu       sync.Mutex
	hostages []*hostage
}

func (h *holder) fate(w proxy.Write) proxy.Fate {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := workflowOf(w)
	for _, hostage := range h.hostages {
		if hostage.workflow == "" && kindOf(w) == create && stepOf(w) == "one" {
			hostage.workflow = name
		}
		switch {
		case name == "" || hostage.workflow != name:
			continue
		case hostage.held.Load(): // The owner must not get round the hold by trying again.
			return proxy.Fate{Hold: hostage.deliverRest}
		case kindOf(w) == hostage.kind:
			hostage.held.Store(true)
			return proxy.Fate{Hold: hostage.deliver, Landed: func(w proxy.Write) { hostage.answer.Store(int64(w.Status)) }}
		}
		break
	}
	return proxy.Fate{}
}

func TestWritesDeliveredAfterTheSuccessorFinished(t *testing.T) {
	fleet, ns := cluster.Fleet(t), cluster.Namespace(t)
	victim := fleet.Running()[0]
	h := &holder{}
	for _, kind := range []string{create, commit, ungate} {
		for _, late := range []bool{false, true} {
			h.hostages = append(h.hostages, &hostage{kind: kind, late: late, deliver: make(chan struct{}), deliverRest: make(chan struct{})})
		}
	}
	victim.Proxy.Set(proxy.Faults{Write: h.fate})
	// A second step blocks only if it is told to wait.
	l := startLoad(t, ns, loadSpan, `[ ! -e $MARK.wait ] || { `+rig.Block+`; }`)
	rig.Await(t, "a write of each kind", func() bool {
		return !slices.ContainsFunc(h.hostages, func(h *hostage) bool { return !h.held.Load() })
	})
	for _, hostage := range h.hostages {
		if !hostage.late {
			ns.Signal(hostage.workflow, "two", "wait")
		}
	}
	rig.Check(t, victim.Signal(syscall.SIGSTOP))
	for _, hostage := range h.hostages {
		hostage.deliverAfterSuccessor(t, ns, victim)
	}
	rig.Check(t, victim.Signal(syscall.SIGCONT))
	for _, hostage := range h.hostages {
		ns.Signal(hostage.workflow, "two", "go")
	}
	l.finish()
}

func (h *hostage) deliverAfterSuccessor(t *testing.T, ns *rig.Namespace, owner *rig.Replica) {
	name := h.workflow
	if h.late {
		ns.AwaitEnd(name)
	} else {
		awaitAlive(ns, name, "two")
	}
	ns.AwaitPod(name, "the deletion of the first step's pod", func(p invariants.Pod) bool {
		return strings.HasPrefix(p.Name, name+"-one-") && !p.Started.IsZero() && !p.Deleted.IsZero()
	})
	ns.CatchUp(name)
	if wf := ns.Workflow(name); writer(wf) == owner.Name() || ns.Runs(name, "one") != 1 {
		t.Fatalf("the first step was not run once by a successor: %s", ns.Describe(name))
	}

	before := len(ns.Pods(name))
	close(h.deliver)
	rig.Await(t, "the answer to the held "+h.kind, func() bool { return h.answer.Load() != 0 })
	close(h.deliverRest)
	// Nothing can refuse a create. The pod that it makes must never run, which the load's end checks.
	want := map[string]int64{create: http.StatusCreated, commit: http.StatusConflict, ungate: http.StatusNotFound}[h.kind]
	if got := h.answer.Load(); got != want {
		t.Errorf("the held %s of %s was answered with %d, want %d", h.kind, name, got, want)
	} else if h.kind == create {
		ns.Await(name, "the late pod", func(invariants.Workflow) bool { return len(ns.Pods(name)) > before })
	}
}
