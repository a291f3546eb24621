package filter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/controller/internal/migrate/argowatch"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
)

const (
	readEvery   = 500 * time.Millisecond
	readTimeout = 10 * time.Second
	// leaseLapse is when Oarlock has surely stopped working under a Lease that it last renewed that long ago.
	leaseLapse = argowatch.LeaseLapse + 5*time.Second
)

var dryRun = []string{metav1.DryRunAll}

// errOutdated says that the pod's controller has seen another view than the split now asks for.
var errOutdated = errors.New("the split has changed")

// ownPod keeps the pod that the filter is in true to the split.
type ownPod struct {
	kube                        *store.Kube
	namespace, name, instanceID string
	ref                         install.SplitRef
	log                         *slog.Logger
	// logged keeps a lasting failure from being logged at each try.
	logged string
}

// follow opens the proxy once the controller has turned to it. It returns when it has deleted the pod, or when ctx ends.
func (p *ownPod) follow(ctx context.Context, proxy *proxy) {
	// The annotation is Oarlock's proof that the controller uses the filter, so it waits for the first request.
	if !sleep.Until(ctx, proxy.used) {
		return
	}
	var v *view
	p.until(ctx, func(ctx context.Context) (done bool, err error) {
		if v, err = p.record(ctx); errors.Is(err, errOutdated) {
			return true, nil
		}
		return err == nil, err
	})
	if v != nil {
		p.log.Info("Passing requests on", "namespaces", v.sides)
		proxy.open(v)
		p.until(ctx, func(ctx context.Context) (bool, error) { return p.mustRestart(ctx, v.sides) })
		proxy.close()
	}
	p.until(ctx, func(ctx context.Context) (bool, error) {
		p.log.Info("Restarting Argo's controller, since the split has changed")
		return true, p.delete(ctx, metav1.DeleteOptions{})
	})
}

// until calls try until it is done and has no error, or until ctx ends.
func (p *ownPod) until(ctx context.Context, try func(context.Context) (done bool, _ error)) {
	for ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, readTimeout)
		done, err := try(bounded)
		cancel()
		if err == nil && done {
			return
		}
		if err != nil && err.Error() != p.logged && ctx.Err() == nil {
			p.logged = err.Error()
			p.log.Warn("Waiting", "cause", err)
		}
		sleep.For(ctx, readEvery)
	}
}

// readSplit returns nil if there is none.
func (p *ownPod) readSplit(ctx context.Context) (*split.State, error) {
	state, _, err := p.ref.Read(ctx, p.kube.Core())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return state, err
}

// record returns the view that the pod is to have, once the pod's annotation says so.
func (p *ownPod) record(ctx context.Context) (*view, error) {
	pods := p.kube.Core().Pods(p.namespace)
	own, err := pods.Get(ctx, p.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	state, err := p.readSplit(ctx)
	if err != nil {
		return nil, err
	}
	controller, _ := argocontroller.Of(own)
	v := &view{sides: state.ForArgo(), namespace: p.namespace, configMap: controller.ConfigMap(), kube: p.kube, log: p.log}
	switch recorded := own.Annotations[install.AnnotationFilter]; {
	case own.DeletionTimestamp != nil, recorded != "" && recorded != v.sides.Digest():
		return nil, errOutdated
	case recorded != "":
		return v, nil
	}
	if state == nil {
		err = p.checkLease(ctx)
	}
	if err == nil {
		err = p.checkPredecessor(ctx, controller)
	}
	if err == nil {
		err = p.annotate(ctx, own.UID, v.sides.Digest(), metav1.PatchOptions{})
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (p *ownPod) annotate(ctx context.Context, uid types.UID, digest string, options metav1.PatchOptions) error {
	patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		UID: uid, Annotations: map[string]string{install.AnnotationFilter: digest},
	}})
	_, err := p.kube.Core().Pods(p.namespace).Patch(ctx, p.name, types.MergePatchType, patch, options)
	return err
}

// check tries each request that the filter cannot do without, and changes nothing.
func (p *ownPod) check(ctx context.Context) error {
	pods := p.kube.Core().Pods(p.namespace)
	_, readErr := p.readSplit(ctx)
	_, listErr := pods.List(ctx, metav1.ListOptions{Limit: 1})
	return errors.Join(readErr, listErr,
		p.annotate(ctx, "", "check", metav1.PatchOptions{DryRun: dryRun}), pods.Delete(ctx, p.name, metav1.DeleteOptions{DryRun: dryRun}))
}

// checkLease fails while an Oarlock that has no split is running every namespace.
func (p *ownPod) checkLease(ctx context.Context) error {
	lease, err := p.kube.Core().Leases(p.namespace).Get(ctx, install.ArgoLeaseName(p.instanceID), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.RenewTime
	if strings.HasPrefix(holder, install.LeaseHolderPrefix) && renewed != nil && time.Since(renewed.Time) < leaseLapse {
		return fmt.Errorf("%s runs every namespace, until `oarlock return` gives Argo some", holder)
	}
	return nil
}

// checkPredecessor fails while the pod that this one replaces may run. A rolling update starts the new pod first,
// and without leader election both controllers would act.
func (p *ownPod) checkPredecessor(ctx context.Context, ours argocontroller.Controller) error {
	if ours.LeaderElection() {
		return nil
	}
	list, err := p.kube.Core().Pods(p.namespace).List(ctx, metav1.ListOptions{LabelSelector: argocontroller.NotSteps})
	if err != nil {
		return err
	}
	for i, other := range list.Items {
		c, found := argocontroller.Of(&list.Items[i])
		// On a Kubernetes node that is silent, a pod would be Terminating for ever.
		overdue := other.DeletionTimestamp != nil && time.Now().After(other.DeletionTimestamp.Time)
		if found && c.Replicas > 0 && !c.Filtered() && c.ConfigMap() == ours.ConfigMap() && !overdue {
			return fmt.Errorf("pod %s, which has no filter, has yet to end", c.Name)
		}
	}
	return nil
}

// mustRestart reports whether the split asks for another view, and the controller can be restarted now.
// If the pod could not be replaced, the old view stays. That is safe, as Oarlock goes by the annotation.
func (p *ownPod) mustRestart(ctx context.Context, sides split.Sides) (bool, error) {
	state, err := p.readSplit(ctx)
	if err != nil || state.ForArgo().Digest() == sides.Digest() || nearScheduledTime(time.Now()) {
		return false, err
	}
	if err := p.delete(ctx, metav1.DeleteOptions{DryRun: dryRun}); err != nil {
		return false, fmt.Errorf("the split has changed, so restart Argo's controller: %w", err)
	}
	return true, nil
}

func (p *ownPod) delete(ctx context.Context, options metav1.DeleteOptions) error {
	pods := p.kube.Core().Pods(p.namespace)
	own, err := pods.Get(ctx, p.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if metav1.GetControllerOf(own) == nil {
		return errors.New("nothing would replace its pod")
	}
	options.Preconditions = metav1.NewUIDPreconditions(string(own.UID))
	return pods.Delete(ctx, p.name, options)
}
