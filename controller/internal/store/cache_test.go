package store

import (
	"math/rand/v2"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var key = Key{"ns", "w", "uid"}

func workflowAt(version int) *Object {
	return &Object{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: key.UID, ResourceVersion: strconv.Itoa(version)}}
}

func podAt(uid types.UID, version int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: uid, ResourceVersion: strconv.Itoa(version)}}
}

func TestTheCacheNeverGoesBack(t *testing.T) {
	for seed := range uint64(200) {
		random, c, newest := rand.New(rand.NewPCG(seed, 0)), NewCache(), 0
		for _, version := range random.Perm(12) {
			version += 5 // Across 9 and 10, where text and numbers order differently.
			if random.IntN(2) == 0 {
				if isNew := c.SeeWorkflow(workflowAt(version)); isNew != (version > newest) || isNew != c.SeePod(key, podAt("a", version)) {
					t.Fatalf("seed %d: version %d after %d: isNew = %v", seed, version, newest, isNew)
				}
			} else {
				c.ConfirmWorkflow(workflowAt(version))
				c.ConfirmPod(key, podAt("a", version))
			}
			newest = max(newest, version)
			if v, want := c.View(key), strconv.Itoa(newest); v.Workflow.ResourceVersion != want || v.Pods["p"].ResourceVersion != want {
				t.Fatalf("seed %d: holds %s and %s, want %s", seed, v.Workflow.ResourceVersion, v.Pods["p"].ResourceVersion, want)
			}
		}
	}
}

func TestLeavingAWatchMarksStaleUnlessWeCausedIt(t *testing.T) {
	c := NewCache()
	c.ConfirmWorkflow(workflowAt(5))
	if c.WorkflowLeft(key, 5) || !c.Current(workflowAt(5)) {
		t.Error("our own write was marked stale")
	}
	if !c.WorkflowLeft(key, 6) || !c.View(key).Stale || c.Current(workflowAt(5)) {
		t.Error("another's write was not marked stale")
	}
	c.ConfirmWorkflow(workflowAt(6))
	if c.View(key).Stale {
		t.Error("the reply to a write that the watch reported first left it stale")
	}

	c.SeePod(key, podAt("a", 7))
	if !c.PodLeft(key, podAt("a", 8)) || !c.View(key).Pods["p"].Stale {
		t.Error("a pod that left is not held as stale")
	}
}

func TestLateEventsReviveNothing(t *testing.T) {
	c := NewCache()
	c.ConfirmWorkflow(workflowAt(9))
	c.ConfirmPod(key, podAt("a", 4))
	c.DropPod(key, podAt("a", 8))
	c.DropWorkflow(key, 9)
	if c.SeeWorkflow(workflowAt(7)) || c.SeePod(key, podAt("a", 6)) || c.PodLeft(key, podAt("a", 8)) {
		t.Error("a late event counted as new")
	}
	c.Forget(key)
	if len(c.entries) != 0 {
		t.Error("the entry was kept")
	}
}

func TestDroppingSparesWhatCameSince(t *testing.T) {
	c := NewCache()
	c.SeeWorkflow(workflowAt(10))
	c.SeePod(key, podAt("new", 11))
	c.DropWorkflow(key, 9)
	c.DropPod(key, podAt("old", 8))
	c.Forget(key)
	if v := c.View(key); v.Workflow == nil || v.Pods["p"].Pod == nil {
		t.Errorf("a retry was lost: %+v", v)
	}
}

func TestAListMarksStaleOnlyWhatItShouldHaveHeld(t *testing.T) {
	c := NewCache()
	c.ConfirmWorkflow(workflowAt(10))
	c.ConfirmPod(key, podAt("a", 10))
	markedStale := func(at Version) int {
		return len(c.MarkUnlistedWorkflowsStale(at, func(*Object) bool { return true })) +
			len(c.MarkUnlistedPodsStale(at, func(*corev1.Pod) bool { return true }))
	}
	if markedStale(9) != 0 {
		t.Error("writes newer than the list were marked stale")
	}
	if markedStale(10) != 2 || !c.View(key).Stale || !c.View(key).Pods["p"].Stale {
		t.Error("objects missing from the list were not marked stale")
	}
}
