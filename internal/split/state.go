// Package split says which namespaces are Argo's and which are Oarlock's while the two share a cluster, and decides how
// that changes. It does no I/O. docs/design/split.md has the design and the stored formats.
//
// A namespace goes round four phases:
//
//	Argo -> Adopting -> Oarlock -> Returning -> Argo
//
// The user writes a [Desire]. [Next] moves the [State] one step towards it, as far as the [Facts] allow.
// The replicas follow [State.ForOarlock], and the filter beside Argo's controller follows [State.ForArgo].
package split

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"
)

// Phase says who runs a namespace's workflows.
type Phase string

// The phases.
const (
	Argo Phase = "Argo"
	// Adopting asks the filter to hide the namespace from Argo. Oarlock does not take it until that is proved.
	Adopting Phase = "Adopting"
	Oarlock  Phase = "Oarlock"
	// Returning gives Argo the new workflows and the CronWorkflows. Oarlock finishes the workflows that it has begun.
	Returning Phase = "Returning"
)

// A Side is where one namespace stands.
type Side struct {
	Phase Phase `json:"phase"`
	// Return is the generation in which the namespace began Returning. It is kept through Adopting, and is otherwise 0.
	Return int64 `json:"return,omitempty"`
}

// Others is the key that stands for every namespace that has none of its own.
const Others = "*"

// Sides holds each namespace's Side. In a nil Sides, all are Oarlock's: the installation shares nothing.
type Sides map[string]Side

// Of returns a namespace's Side.
func (s Sides) Of(namespace string) Side {
	if s == nil {
		return Side{Phase: Oarlock}
	}
	if side, named := s[namespace]; named {
		return side
	}
	return s[Others]
}

// In returns the keys that are in a phase, sorted.
func (s Sides) In(phase Phase) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(key string) bool { return s[key].Phase != phase })
}

// All reports whether every namespace is in one phase.
func (s Sides) All(phase Phase) bool { return len(s.In(phase)) == len(s) }

// LatestReturn returns the generation in which the latest return began, or 0 if none is under way.
func (s Sides) LatestReturn() (generation int64) {
	for _, side := range s {
		generation = max(generation, side.Return)
	}
	return generation
}

// Digest is short, and is the same for equal Sides.
func (s Sides) Digest() string {
	hash := fnv.New64a()
	fmt.Fprint(hash, s) // Maps print in the order of their keys.
	return fmt.Sprintf("%016x", hash.Sum64())
}

// mapped converts each Side, and leaves out the namespaces that Others then covers.
func (s Sides) mapped(convert func(key string, side Side) Side) Sides {
	result := Sides{Others: convert(Others, s[Others])}
	for key, side := range s {
		if side = convert(key, side); side != result[Others] {
			result[key] = side
		}
	}
	return result
}

// OarlockGrants reports whether Oarlock may give a namespace's workflows a lock whose own namespace is home.
// Once home is Returning, Argo gets each lock that the workflows which returned with it do not need.
func (s Sides) OarlockGrants(namespace, home string) bool {
	side := s.Of(home)
	return side.Phase == Oarlock || side.Phase == Returning && side == s.Of(namespace)
}

// A Wait is something that holds up a move, or that a move holds up.
type Wait struct {
	// Namespace is empty if the wait concerns every namespace that is moving.
	Namespace string `json:"namespace,omitempty"`
	Cause     string `json:"cause"`
	// Refused says that the move will not begin unless someone changes something.
	Refused bool `json:"refused,omitempty"`
}

// Settings are those of the replicas that a mover needs.
type Settings struct {
	// Installation is Oarlock's namespace, and Image its image.
	Installation string `json:"installation"`
	Image        string `json:"image"`
	// These say which Argo it is split with. ManagedNamespace is empty for all.
	ArgoConfigMap    string `json:"argoConfigMap"`
	InstanceID       string `json:"instanceID,omitempty"`
	ManagedNamespace string `json:"managedNamespace,omitempty"`
	// BareLockHolders is the rule of that name in package argoversion.
	BareLockHolders bool `json:"bareLockHolders,omitempty"`
	// SkipArgoCheck keeps the mover from looking for Argo outside Argo's namespace.
	SkipArgoCheck bool `json:"skipArgoCheck,omitempty"`
}

// State is the record of one installation's split. It is kept in Argo's namespace, where the filter can read it.
type State struct {
	Settings

	Sides Sides `json:"namespaces"`
	// Generation counts the changes to Sides, and Adopted is the last generation that gave Oarlock a namespace.
	Generation int64 `json:"generation"`
	Adopted    int64 `json:"adopted,omitempty"`
	// AdoptingSince is when the last adoption began.
	AdoptingSince time.Time `json:"adoptingSince,omitzero"`
	// HoldsLease says that Oarlock had every namespace before there was a split, and still holds Argo's leader Lease.
	HoldsLease bool `json:"holdsLease,omitempty"`

	// Waits were found under Desire. Begun counts Oarlock's unfinished workflows in the namespaces that are Returning.
	Desire Desire `json:"desire"`
	Waits  []Wait `json:"waits,omitempty"`
	Begun  int    `json:"begun,omitempty"`
}

// ForOarlock returns the Sides that the replicas work by. They have no Adopting. It is nil if s is.
func (s *State) ForOarlock() Sides {
	if s == nil {
		return nil
	}
	return s.Sides.mapped(func(_ string, side Side) Side {
		if side.Phase == Adopting {
			return side.beforeAdopting()
		}
		return side
	})
}

// ForArgo returns the Sides that the filter works by. They have no Adopting. If s is nil, Argo has everything.
func (s *State) ForArgo() Sides {
	if s == nil {
		return Sides{Others: {Phase: Argo}}
	}
	return s.Sides.mapped(func(_ string, side Side) Side {
		if side.Phase == Adopting {
			return Side{Phase: Oarlock}
		}
		return side
	})
}

func (s Side) beforeAdopting() Side {
	if s.Return != 0 {
		return Side{Returning, s.Return}
	}
	return Side{Phase: Argo}
}
