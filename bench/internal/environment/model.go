package environment

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/apimodel"
	"oarlock.dev/oarlock/internal/link"
	"oarlock.dev/oarlock/internal/sleep"
)

const (
	// modelUser makes all of the model's writes.
	modelUser = "oarlock-bench"
	// historyFor is the least time for which a watch of the model can be resumed.
	historyFor = 5 * time.Second
	// shardsGate is the one feature gate that the model has.
	shardsGate = "ShardedListAndWatch"
)

// A model stands in for the API server, in this process.
type model struct {
	link   link.Direct
	server *apimodel.Server
	stop   context.CancelFunc
}

// ModelShards reports whether the feature gates have the model heed a shardSelector. It refuses a gate that the model lacks.
func ModelShards(featureGates string) (bool, error) {
	switch featureGates {
	case "", shardsGate + "=false":
		return false, nil
	case shardsGate + "=true":
		return true, nil
	}
	return false, fmt.Errorf("the model takes only %s=true or false, and not %s", shardsGate, featureGates)
}

// startModel calls fail if the model is asked for something that it lacks, as the figures would then mislead.
func startModel(featureGates string, fail func(error)) (m *model, err error) {
	m = &model{server: apimodel.NewServer(rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))}
	if m.server.Sharded, err = ModelShards(featureGates); err != nil {
		return nil, err
	}
	m.server.Refused = func(_, _ string, _ apimodel.Key, err error) {
		if apierrors.ReasonForError(err) == apimodel.ReasonUnmodelled {
			fail(err)
		}
	}
	m.server.Admit = func(_ string, _ apimodel.Key, old, next apimodel.Object) error {
		if p, ok := next.(*corev1.Pod); ok && old == nil {
			fillIn(&p.Spec)
		}
		return nil
	}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	go func() {
		for old := int64(0); sleep.For(ctx, historyFor); {
			m.link.Do(func() {
				m.server.CompactTo(old)
				old = m.server.Revision()
			})
		}
	}()
	return m, nil
}

func (m *model) config() *rest.Config { return m.server.Config(modelUser, &m.link) }

func (m *model) preload(workflows []Stored) error {
	for _, stored := range workflows {
		wf, err := apimodel.ParseCustom(stored.JSON)
		if err != nil {
			return err
		}
		m.link.Do(func() { m.server.Restore(modelUser, apimodel.Workflows, wf) })
	}
	return nil
}

func (m *model) setStatus(p *corev1.Pod, status corev1.PodStatus) (err error) {
	status.Conditions, status.QOSClass = p.Status.Conditions, corev1.PodQOSBestEffort
	m.link.Do(func() { err = m.server.SetStatus(modelUser, apimodel.KeyOf(apimodel.Pods, p), p.UID, status) })
	return err
}

// fillIn adds what a stock API server's defaults and admission plugins add to a pod. A replica decodes it with every version.
func fillIn(spec *corev1.PodSpec) {
	const volume, mountPath = "kube-api-access-model", "/var/run/secrets/kubernetes.io/serviceaccount"
	spec.DNSPolicy, spec.ServiceAccountName, spec.DeprecatedServiceAccount = corev1.DNSClusterFirst, "default", "default"
	spec.SecurityContext, spec.EnableServiceLinks = &corev1.PodSecurityContext{}, new(true)
	spec.Priority, spec.PreemptionPolicy = new(int32(0)), new(corev1.PreemptLowerPriority)
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		spec.Tolerations = append(spec.Tolerations,
			corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	mounted := spec.AutomountServiceAccountToken == nil || *spec.AutomountServiceAccountToken
	if mounted {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{Projected: &tokenVolume}})
	}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		c.TerminationMessagePath, c.ImagePullPolicy = corev1.TerminationMessagePathDefault, corev1.PullAlways
		if mounted {
			c.VolumeMounts = append(slices.Clip(c.VolumeMounts), corev1.VolumeMount{Name: volume, ReadOnly: true, MountPath: mountPath})
		}
	}
}

var tokenVolume = corev1.ProjectedVolumeSource{DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode), Sources: []corev1.VolumeProjection{
	{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
	{ConfigMap: &corev1.ConfigMapProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
	}},
	{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
		{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
	}}},
}}
