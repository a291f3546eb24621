package controller

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/permit"
	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/controller/internal/store"
)

// LockOptions say which locks to list.
type LockOptions struct {
	// Namespace leaves out the locks that neither lie in it nor are used from it. Empty means all.
	Namespace string
	// Fallback is the one namespace to read if the caller may not read all.
	Fallback string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap, for the limits on parallelism.
	ArgoNamespace, ConfigMap string
}

// Locks returns the locks and parallelism limits that are held or waited for, as the workflows and pods
// record them. Like Explain it only reads, with the caller's own rights. If those do not reach
// all namespaces, partial says that holders and waiters in the others are missing.
func Locks(ctx context.Context, cluster *rest.Config, o LockOptions) (locks []*Lock, partial bool, err error) {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return nil, false, err
	}
	s, err := surveyLocks(ctx, kube, o.Fallback)
	if err != nil {
		return nil, false, err
	}
	locks, limits := s.locksOf(o.Namespace), limitReader{kube: kube, options: o, configMaps: map[[2]string]map[string]string{}}
	for _, l := range locks {
		l.Limit = limits.read(ctx, l.id)
	}
	return locks, s.partial, nil
}

// surveyLocks reads all namespaces, since locks span them, or else the one that is given.
func surveyLocks(ctx context.Context, kube *store.Kube, fallback string) (*survey, error) {
	s := newSurvey()
	err := s.read(ctx, kube, "")
	if apierrors.IsForbidden(err) && fallback != "" {
		s = newSurvey()
		s.partial, err = true, s.read(ctx, kube, fallback)
	}
	s.sort()
	return s, err
}

func (s *survey) read(ctx context.Context, kube *store.Kube, namespace string) error {
	_, err := kube.EachWorkflow(ctx, namespace, api.LabelCompleted+"!=true", true, func(o *store.Object) {
		if o.Annotations[api.AnnotationPermits] != "" {
			s.addWorkflow(store.Decode(o).Workflow)
		}
	})
	if err != nil {
		return fmt.Errorf("listing workflows: %w", err)
	}
	pods, err := podsToExplain(ctx, kube, namespace, "")
	// They add only the holders that are on their way out.
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("listing pods: %w", err)
	}
	for key, own := range pods {
		for _, p := range own {
			if pod.Live(p) && len(p.Spec.SchedulingGates) == 0 {
				s.addPod(key, permit.OnPod(&p.ObjectMeta))
			}
		}
	}
	return nil
}

// limitReader reads each ConfigMap once.
type limitReader struct {
	kube       *store.Kube
	options    LockOptions
	configMaps map[[2]string]map[string]string
}

// read returns nil for a limit that is in a database, or that the caller may not read.
func (r limitReader) read(ctx context.Context, lock permit.Lock) *int {
	switch namespace, kind, name := lock.Parts(); {
	case lock.IsMutex():
		return new(1)
	case kind == permit.Semaphore:
		name, key, _ := strings.Cut(name, "/")
		return count(r.configMap(ctx, namespace, name)[key])
	case kind == permit.Parallelism:
		if namespace != "" {
			ns, err := r.kube.Core().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
			if err != nil {
				return nil
			}
			if own := count(ns.Labels[api.LabelParallelismLimit]); own != nil {
				return own
			}
		}
		cfg, _, err := config.Parse(r.configMap(ctx, r.options.ArgoNamespace, r.options.ConfigMap), config.Settings{})
		if err == nil && cfg.ParallelismIn(namespace) > 0 {
			return new(cfg.ParallelismIn(namespace))
		}
	}
	return nil
}

func (r limitReader) configMap(ctx context.Context, namespace, name string) map[string]string {
	key := [2]string{namespace, name}
	if _, read := r.configMaps[key]; !read {
		r.configMaps[key] = nil
		if configMap, err := r.kube.GetConfigMap(ctx, namespace, name); err == nil {
			r.configMaps[key] = configMap.Data
		}
	}
	return r.configMaps[key]
}

func count(text string) *int {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return nil
	}
	return new(int(n))
}
