package doctor

import (
	"cmp"
	"context"
	"regexp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/internal/checkup"
)

var dryRunAll = []string{metav1.DryRunAll}

// lacksRight matches the authorizer's refusal. Admission's has the same status code.
var lacksRight = regexp.MustCompile(`cannot \w+ resource`)

func unauthorized(err error) bool {
	return apierrors.IsForbidden(err) && lacksRight.MatchString(err.Error())
}

func unlessUnauthorized(err error) error {
	if unauthorized(err) {
		return nil
	}
	return err
}

// checkOwnPods dry-runs a replica's pod and one of etcd's. Until their namespace exists, another stands in for it.
func (p *Plan) checkOwnPods(ctx context.Context, chart *rendering, namespaceExists bool) (findings checkup.Findings) {
	namespace, severity := p.options.Namespace, checkup.Error
	if !namespaceExists {
		namespace, severity = metav1.NamespaceDefault, checkup.Warning
		if p.argo != nil {
			namespace = p.argo.Namespace
		}
	}
	try := func(kind, name string, template corev1.PodTemplateSpec) {
		spec, subject := &template.Spec, checkup.Subject(kind, p.options.Namespace, name)
		// Admission asks for these to exist, and the chart has yet to make them.
		if _, err := p.client.CoreV1().ServiceAccounts(namespace).Get(ctx, cmp.Or(spec.ServiceAccountName, "default"), metav1.GetOptions{}); err != nil {
			spec.ServiceAccountName = ""
		}
		if chart.has("PriorityClass", spec.PriorityClassName) {
			spec.PriorityClassName = ""
		}
		switch err := p.tryPod(ctx, namespace, template); {
		case unauthorized(err):
			findings.Unchecked(subject, "its pods", err)
		case err != nil:
			remedy := "set what the policy asks for in the chart's values, and give them to doctor with --values-file"
			if !namespaceExists {
				remedy = "create the namespace " + p.options.Namespace + " and run doctor again. If it still fails, " + remedy
			}
			findings.Add(severity, subject, "a dry run of its pod in the namespace "+namespace+" failed: "+err.Error(), remedy)
		}
	}
	try("Deployment", chart.replicas.Name, *chart.replicas.Spec.Template.DeepCopy())
	if chart.etcd != nil {
		try("StatefulSet", chart.etcd.Name, withClaims(chart.etcd))
	}
	return findings
}

// withClaims returns a StatefulSet's template with the volumes that each of its pods gets.
func withClaims(set *appsv1.StatefulSet) corev1.PodTemplateSpec {
	template := *set.Spec.Template.DeepCopy()
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(set, claim, 0)}}
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return template
}

func (p *Plan) tryPod(ctx context.Context, namespace string, template corev1.PodTemplateSpec) error {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = "oarlock-doctor"
	_, err := p.client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: dryRunAll})
	return err
}
