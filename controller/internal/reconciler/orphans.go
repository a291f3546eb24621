package reconciler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/shard"
)

// The writes here change only what says whose a pod is. They start and stop nothing, and each is
// conditional on the pod's version, so like those of a take-over they need not wait for a stamp.

// restorePatience is how long a restored workflow waits for its pods to be restored too.
const restorePatience = 15 * time.Second

func awaitsRestore(wf *api.Workflow, now time.Time) bool {
	return now.Before(wf.CreationTimestamp.Add(restorePatience)) && restored(&wf.ObjectMeta)
}

func (p *pass) asOwner(key store.Key) podOwner {
	return podOwner{Key: key, shard: strconv.Itoa(shard.Of(string(key.UID), p.Shards)), instanceID: p.cfg.InstanceID}
}

func (p *pass) listPods(ctx context.Context) ([]*corev1.Pod, error) {
	pods, err := p.API.ListPods(ctx, p.key)
	if err != nil {
		return nil, fmt.Errorf("listing the workflow's pods: %w", err)
	}
	return pods, nil
}

// adoptOrphans adopts the pods that an earlier workflow of this name has left, and returns all that the workflow then has.
func (p *pass) adoptOrphans(ctx context.Context) ([]*corev1.Pod, error) {
	pods, err := p.listPods(ctx)
	if err != nil {
		return nil, err
	}
	var own, orphans []*corev1.Pod
	for _, pod := range pods {
		if belongsTo(p.key, pod, nil) {
			own = append(own, pod)
		} else if orphaned(p.key, pod) && hasMarks(pod) {
			orphans = append(orphans, pod)
		}
	}
	adopted, err := p.adopt(ctx, orphans)
	return append(own, adopted...), err
}

// adoptNamesakes takes the pods that have the names that new nodes want, of which any may be nil.
// If there is an orphan among them, it adopts all the workflow's, and replaces those in pods.
func (p *pass) adoptNamesakes(ctx context.Context, pods []*corev1.Pod) error {
	if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod != nil && !belongsTo(p.key, pod, nil) && pod.DeletionTimestamp == nil && orphaned(p.key, pod)
	}) {
		return nil
	}
	own, err := p.adoptOrphans(ctx)
	for _, adopted := range own {
		if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod != nil && pod.UID == adopted.UID }); i >= 0 {
			pods[i] = adopted
		}
	}
	return err
}

// meetStrangers takes the pods that have the names of the workflow's, and do not say that they are. It adopts an
// orphan that an open node is waiting for. Any other is left in p.pods, though gone, for its node to tell of.
func (p *pass) meetStrangers(ctx context.Context, l ledger, strangers []*corev1.Pod) error {
	var orphans []*corev1.Pod
	for _, stranger := range strangers {
		node, known := l.nodeOf(stranger), p.pods[stranger.Name]
		if finished(l.wf) || node == nil || node.Phase.Finished() || node.AwaitsPod() || known != nil && known.UID != stranger.UID {
			continue
		}
		if p.pods[stranger.Name] = stranger; orphaned(p.key, stranger) {
			orphans = append(orphans, stranger)
		}
	}
	_, err := p.adopt(ctx, orphans)
	return err
}

func (p *pass) adopt(ctx context.Context, orphans []*corev1.Pod) (adopted []*corev1.Pod, _ error) {
	if len(orphans) == 0 {
		return nil, nil
	}
	if err := p.checkNotDeleted(ctx); err != nil {
		return nil, err
	}
	adopted, err := p.markPods(ctx, orphans, p.asOwner(p.key).adoption)
	for _, pod := range adopted {
		p.found(pod)
	}
	p.log(ctx, slog.LevelInfo, "Adopted pods that had no owner", "pods", len(adopted))
	return adopted, err
}

// passOrphansTo gives the pods of a workflow that is gone to the one that now has its name. A backup's may come back after that one.
func (p *pass) passOrphansTo(ctx context.Context, successor *store.Object) error {
	if successor.DeletionTimestamp != nil || successor.Labels[api.LabelInstanceID] != p.cfg.InstanceID {
		return nil
	}
	if err := p.readPods(ctx, p.doubtedPods()); err != nil {
		return err
	}
	orphans := p.podsWhere(func(pod *corev1.Pod) bool { return orphaned(p.key, pod) && hasMarks(pod) })
	passed, err := p.markPods(ctx, orphans, p.asOwner(successor.Key()).adoption)
	for _, pod := range passed {
		p.cache.DropPod(p.key, pod)
		delete(p.pods, pod.Name)
	}
	return err
}

// repairPods writes back what the workflow's pods have lost. A failure holds up nothing else.
func (p *pass) repairPods(ctx context.Context, l ledger) {
	owner, needOwner := p.asOwner(p.key), false
	repair := func(own *corev1.Pod) store.PodMarks {
		// A pass for the workflow that it seemed to name may have released it.
		return owner.repair(own, released(own) && pod.Live(own) && l.standing(own) == current)
	}
	damaged := p.podsWhere(func(own *corev1.Pod) bool {
		marks := repair(own)
		needOwner = needOwner || marks.Owners != nil
		return !marks.Empty()
	})
	var repaired []*corev1.Pod
	var err error
	if needOwner {
		err = p.checkNotDeleted(ctx)
	}
	if err == nil {
		repaired, err = p.markPods(ctx, damaged, repair)
	}
	for _, own := range repaired {
		p.found(own)
	}
	if err != nil {
		p.logFailure(ctx, err)
	}
	for _, own := range damaged {
		// No watch may bring news of one that is still damaged.
		if !repair(p.pods[own.Name]).Empty() {
			p.cache.MarkPodStale(p.key, own.Name)
			p.unanswered = true
		}
	}
}

// podsWhere returns the pods that exist and are wanted, by name.
func (p *pass) podsWhere(wanted func(*corev1.Pod) bool) []*corev1.Pod {
	var pods []*corev1.Pod
	for name, pod := range p.pods {
		if !p.gone[name] && wanted(pod) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}

// checkNotDeleted must precede giving a pod an owner reference. The garbage collector removes those for
// `--cascade=orphan`, and its change to a pod may reach us before the workflow's deletion does.
func (p *pass) checkNotDeleted(ctx context.Context) error {
	live, err := p.API.Get(ctx, store.Workflows, p.key.Namespace, p.key.Name)
	if err == nil && (live.UID != p.key.UID || dissolving(live)) {
		err = errors.New("it is being deleted")
	}
	if err != nil {
		p.cache.MarkWorkflowStale(p.key)
		return fmt.Errorf("reading the workflow: %w", err)
	}
	return nil
}

// markPods patches pods, and returns those that it has. It passes over one that is gone, or whose patch is refused.
func (p *pass) markPods(ctx context.Context, pods []*corev1.Pod, marksOf func(*corev1.Pod) store.PodMarks) (marked []*corev1.Pod, _ error) {
	if len(pods) == 0 {
		return nil, nil
	}
	after, errs := make([]*corev1.Pod, len(pods)), make([]error, len(pods))
	err := p.each(len(pods), func(i int) error {
		after[i], errs[i] = p.API.MarkPod(ctx, pods[i], marksOf(pods[i]))
		if errs[i] != nil && !apierrors.IsNotFound(errs[i]) && !store.Refused(errs[i]) {
			return fmt.Errorf("marking pod %s: %w", pods[i].Name, errs[i])
		}
		return nil
	})
	for i, pod := range pods {
		if errs[i] == nil && after[i] != nil {
			marked = append(marked, after[i])
			continue
		}
		p.refused.add(refusedWrite{kind: updatePod, pod: pod}, errs[i])
		p.cache.MarkPodStale(p.key, pod.Name)
		p.unanswered = true
	}
	return marked, err
}
