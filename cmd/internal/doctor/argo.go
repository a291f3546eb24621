package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/checkup"
)

// argo is Argo's controller. In the embedded copy, the variables that come from ConfigMaps have their values, and each
// that comes from a Secret has a reference of its own.
type argo struct {
	argocontroller.Controller
	// written is the controller as it was found.
	written argocontroller.Controller
}

func (a *argo) subject() string { return checkup.Subject(a.Kind, a.Namespace, a.Name) }

// variables returns each variable's value, or nil where that is not known.
func (a *argo) variables() map[string]*string {
	variables := map[string]*string{}
	for _, v := range a.Container().Env {
		if variables[v.Name] = nil; v.ValueFrom == nil {
			variables[v.Name] = &v.Value
		}
	}
	return variables
}

// findArgo returns the controller that the options pick, or nil if the cluster has none.
func (p *Plan) findArgo(ctx context.Context) (*argo, error) {
	o := p.options
	all, err := argocontroller.Find(ctx, p.own, o.ArgoNamespace)
	if err == nil && len(all) == 0 {
		all, err = argocontroller.FindPods(ctx, p.own, o.ArgoNamespace)
		all = slices.DeleteFunc(all, func(c argocontroller.Controller) bool { return c.Replicas == 0 })
	}
	if apierrors.IsForbidden(err) && o.ArgoNamespace == "" {
		return nil, &ChoiceError{reason: fmt.Sprintf("%v\nName Argo's namespace with --argo-namespace", err)}
	} else if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(c argocontroller.Controller) bool { return o.ArgoName != "" && c.Name != o.ArgoName })
	ours := slices.DeleteFunc(slices.Clone(chosen), func(c argocontroller.Controller) bool {
		return c.Namespace != o.Installed.Namespace || c.ConfigMap() != o.Installed.ConfigMap
	})
	if len(ours) > 0 {
		chosen = ours
	}
	choice := &ChoiceError{reason: "the cluster has several of Argo's controllers. Choose one:"}
	switch {
	case len(chosen) == 1:
		return p.resolve(ctx, chosen[0]), nil
	case len(all) == 0 && o.ArgoName == "":
		return nil, nil
	case len(chosen) == 0:
		choice.reason = fmt.Sprintf("none of Argo's controllers is called %q", o.ArgoName)
	}
	for _, c := range all {
		choice.choices = append(choice.choices, "--argo-namespace "+c.Namespace+" --argo-name "+c.Name)
	}
	return nil, choice
}

// resolve lists a controller's variables one by one, with the precedence that the kubelet gives them.
func (p *Plan) resolve(ctx context.Context, c argocontroller.Controller) *argo {
	var env []corev1.EnvVar
	set := func(v corev1.EnvVar) {
		env = append(slices.DeleteFunc(env, func(earlier corev1.EnvVar) bool { return earlier.Name == v.Name }), v)
	}
	container := c.Container()
	for _, source := range container.EnvFrom {
		for _, v := range p.variablesIn(ctx, c.Namespace, source) {
			set(v)
		}
	}
	for _, v := range container.Env {
		if v.ValueFrom == nil || v.ValueFrom.ConfigMapKeyRef == nil {
			set(v)
			continue
		}
		ref := v.ValueFrom.ConfigMapKeyRef
		if value, found := p.configMapData(ctx, c.Namespace, ref.Name, ref.Optional)[ref.Key]; found {
			set(corev1.EnvVar{Name: v.Name, Value: value})
		}
	}
	a := &argo{Controller: c, written: c}
	a.Pod = *c.Pod.DeepCopy()
	i := slices.IndexFunc(a.Pod.Containers, func(other corev1.Container) bool { return other.Name == container.Name })
	a.Pod.Containers[i].Env, a.Pod.Containers[i].EnvFrom = env, nil
	return a
}

func (p *Plan) variablesIn(ctx context.Context, namespace string, source corev1.EnvFromSource) (env []corev1.EnvVar) {
	if ref := source.ConfigMapRef; ref != nil {
		data := p.configMapData(ctx, namespace, ref.Name, ref.Optional)
		for _, key := range slices.Sorted(maps.Keys(data)) {
			env = append(env, corev1.EnvVar{Name: source.Prefix + key, Value: data[key]})
		}
	}
	if ref := source.SecretRef; ref != nil {
		secret, err := p.client.CoreV1().Secrets(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			p.unreadSource(checkup.Subject("Secret", namespace, ref.Name), ref.Optional, err)
			return env
		}
		// Only the keys are taken, so no value can reach the output.
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			from := &corev1.SecretKeySelector{LocalObjectReference: ref.LocalObjectReference, Key: key, Optional: ref.Optional}
			env = append(env, corev1.EnvVar{Name: source.Prefix + key, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: from}})
		}
	}
	return env
}

func (p *Plan) configMapData(ctx context.Context, namespace, name string, optional *bool) map[string]string {
	configMap, err := p.client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		p.unreadSource(checkup.Subject("ConfigMap", namespace, name), optional, err)
		return nil
	}
	return configMap.Data
}

func (p *Plan) unreadSource(subject string, optional *bool, err error) {
	if !apierrors.IsNotFound(err) || !ptr.Deref(optional, false) {
		p.Findings.Add(checkup.Warning, subject, "Argo takes variables from it, which the values lack: "+err.Error(),
			"add them to the value env by hand")
	}
}
