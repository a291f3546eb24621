// Package argowatch finds out whether Argo's controller may be acting on the workflows of an Oarlock installation.
//
// Argo's Lease is not enough for that, since Argo's Helm chart turns leader election off. So a replica also watches the
// workloads and pods in Argo's namespace ([Watcher]). Other namespaces are looked at only before Oarlock takes anything on:
// a tenant could otherwise stop a working installation with a Deployment that looks like Argo's.
package argowatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

// Rivals are the workloads and pods of Argo's controller that serve some of the installation's workflows, or would if they ran.
type Rivals []argocontroller.Controller

// first returns one that runs, or is meant to, and of which something holds. Workloads come before their pods.
func (r Rivals) first(holds func(argocontroller.Controller) bool) (argocontroller.Controller, bool) {
	slices.SortFunc(r, func(a, b argocontroller.Controller) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.String(), b.String()))
	})
	i := slices.IndexFunc(r, func(c argocontroller.Controller) bool { return c.Replicas > 0 && holds(c) })
	if i < 0 {
		return argocontroller.Controller{}, false
	}
	return r[i], true
}

func rank(c argocontroller.Controller) int {
	if c.Kind == argocontroller.Pod {
		return 1
	}
	return 0
}

// serving reports whether a pod's filter has begun to pass requests on.
func serving(c argocontroller.Controller) bool { return c.Annotations[install.AnnotationFilter] != "" }

// A Hold says how a replica stands towards Argo's leader Lease.
type Hold int

// The holds, from the weakest.
const (
	// Taking is for a Lease that tells nothing: it is missing, or another's that was given up long ago.
	Taking Hold = iota
	// Succeeding is for another's that has just run out.
	Succeeding
	// Resuming is for one that is Oarlock's, but that has not kept Argo out all along.
	Resuming
	Renewing
)

// Ours reports whether the Lease names Oarlock.
func (h Hold) Ours() bool { return h >= Resuming }

// longAgo is well past the time that a replica takes to see a Lease run out.
const longAgo = 10 * time.Minute

// LeaseLapse is how long Argo waits for a Lease that is not renewed. A filter that knows of no split waits a little longer.
const LeaseLapse = 15 * time.Second

// HoldOf returns the Hold of the replicas, which have that identity, on a Lease that nobody else is renewing.
func HoldOf(lease *coordinationv1.Lease, identity string, now time.Time) Hold {
	age := now.Sub(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time)
	switch ours := ptr.Deref(lease.Spec.HolderIdentity, "") == identity; {
	case ours && age > LeaseLapse:
		return Resuming
	case ours:
		return Renewing
	case age < longAgo:
		return Succeeding
	}
	return Taking
}

// AgainstWhole says why Oarlock must not run all workflows, or "" if it may.
func (r Rivals) AgainstWhole(hold Hold) string {
	c, found := r.first(func(c argocontroller.Controller) bool {
		// A filter that knows of no split lets nothing through for as long as Oarlock renews the Lease.
		keptOut := c.LeaderElection() && hold.Ours() || c.Filtered() && !serving(c) && hold == Renewing
		return !keptOut
	})
	if !found {
		return ""
	}
	return fmt.Sprintf("Argo's controller may be running (%s): "+
		"move namespaces with `oarlock adopt`, or scale it to 0 and Oarlock takes them all", c)
}

// Unfiltered says why Argo may be acting on namespaces that a split gives to Oarlock, or "" if it cannot be.
func (r Rivals) Unfiltered(holdsLease bool) string {
	c, found := r.first(func(c argocontroller.Controller) bool { return !c.Filtered() && (!holdsLease || !c.LeaderElection()) })
	if !found {
		return ""
	}
	if _, replaced := r.first(argocontroller.Controller.Filtered); replaced && c.Kind == argocontroller.Pod {
		return fmt.Sprintf("Argo's controller has no filter in a pod that has yet to end (%s)", c)
	}
	return fmt.Sprintf("Argo's controller has no filter (%s): "+
		"run `oarlock adopt` again, or give it the values of `oarlock doctor --filter-values`", c)
}

// Unproved says why Argo may not be following a split's state, or "" if it is.
// The rivals must have been listed after the state was read. A pod that is created later reads that state, or a later one.
func (r Rivals) Unproved(state *split.State) string {
	if cause := r.Unfiltered(state.HoldsLease); cause != "" {
		return cause
	}
	digest := state.ForArgo().Digest()
	c, found := r.first(func(c argocontroller.Controller) bool {
		return c.Kind == argocontroller.Pod && c.Filtered() && c.Annotations[install.AnnotationFilter] != digest
	})
	if !found {
		return ""
	}
	return fmt.Sprintf("Argo's controller has yet to start with the new list of namespaces (%s)", c)
}

// CannotTake says why Argo could not be given a namespace, or "" if it could.
func (r Rivals) CannotTake() string {
	if _, runs := r.first(func(argocontroller.Controller) bool { return true }); !runs {
		return "Argo's controller is not running: run `oarlock return`, or scale it up with its filter"
	}
	return r.Unfiltered(false)
}

// DeletesOffloadedNodes says which controller would delete the offloaded nodes of the workflows that its filter hides, or "".
func (r Rivals) DeletesOffloadedNodes() string {
	c, found := r.first(func(c argocontroller.Controller) bool { return c.Filtered() && !c.SparesOffloadedNodes() })
	if !found {
		return ""
	}
	return fmt.Sprintf("Argo's controller (%s) would delete the offloaded nodes of Oarlock's workflows: "+
		"give it all the variables of `oarlock doctor --filter-values`", c)
}
