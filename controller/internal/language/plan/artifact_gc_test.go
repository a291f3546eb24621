package plan

import (
	"encoding/json"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

const forgedGC = `artifactGC: {strategy: OnWorkflowCompletion, serviceAccountName: admin, podSpecPatch: forged}`

func TestRestrictionsDecideThePodThatDeletesArtifacts(t *testing.T) {
	lib := library(t, map[string]string{"lib": `{entrypoint: main, artifactGC: {serviceAccountName: team, podSpecPatch: approved}, templates: [
		{name: main, container: {image: i}, outputs: {artifacts: [
			{name: a, path: /a, artifactGC: {serviceAccountName: deleter, podMetadata: {annotations: {role: "team-{{workflow.name}}"}}}}]}}]}`})
	cfg := &config.Config{
		TemplateReferencing: config.ReferencingStrict,
		WorkflowDefaults:    toJSON(t, `spec: {artifactGC: {serviceAccountName: usual}}`),
	}
	const ref = `workflowTemplateRef: {name: lib}`
	type pod struct{ account, role, patch string }
	for name, c := range map[string]struct {
		spec        string
		asked, want pod
	}{
		"declared by an artifact": {ref, pod{account: "deleter", role: "team-w"}, pod{"deleter", "team-w", "approved"}},
		"declared nowhere":        {ref, pod{account: "admin", role: "root"}, pod{"team", "", "approved"}},
		"overridden":              {ref + ", " + forgedGC, pod{account: "admin"}, pod{account: "usual"}},
		"no template":             {onePod + ", " + forgedGC, pod{account: "admin"}, pod{account: "usual"}},
		"template gone":           {`workflowTemplateRef: {name: gone}`, pod{account: "admin"}, pod{account: "usual"}},
	} {
		wf := workflow(t, "{"+c.spec+"}")
		wf.Status.StoredWorkflowTemplateSpec = toJSON(t, forgedGC)
		asked := storage.GC{ServiceAccountName: c.asked.account,
			PodMetadata: &storage.PodMetadata{Annotations: map[string]string{"role": c.asked.role}}}
		approved, missing := ApproveArtifactGC(wf, asked, cfg, lib)
		got := pod{approved.Identity.ServiceAccountName, approved.Identity.PodMetadata.Annotations["role"],
			approved.Spec.ArtifactGC.PodSpecPatch}
		if got != c.want || missing != nil {
			t.Errorf("%s: got %+v and missing %v, want %+v", name, got, missing, c.want)
		}
		if free, _ := ApproveArtifactGC(wf, asked, new(config.Config), nil); !reflect.DeepEqual(free.Identity, asked) || free.Spec.ArtifactGC.PodSpecPatch != "forged" {
			t.Errorf("%s, with no restriction: got %+v", name, free)
		}
	}
}

func TestRestrictionsTrustNoSubmittedStatus(t *testing.T) {
	lib := library(t, map[string]string{"lib": `{entrypoint: main, templates: [{name: main, container: {image: approved}}]}`})
	cfg := &config.Config{TemplateReferencing: config.ReferencingStrict}
	claim := func(name string) corev1.VolumeSource {
		return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
	}
	for name, c := range map[string]struct {
		meta  metav1.ObjectMeta
		phase api.Phase
		image string
	}{
		"submitted":               {metav1.ObjectMeta{Generation: 1}, "", "approved"},
		"submitted as running":    {metav1.ObjectMeta{Generation: 1}, api.Running, "approved"},
		"and deleted at once":     {metav1.ObjectMeta{Generation: 2, DeletionTimestamp: new(metav1.Now())}, api.Running, "approved"},
		"edited before its start": {metav1.ObjectMeta{Generation: 2}, "", "approved"},
		"started by a controller": {metav1.ObjectMeta{Generation: 2}, api.Running, "stored"},
	} {
		wf := workflow(t, `{workflowTemplateRef: {name: lib}}`)
		wf.Generation, wf.DeletionTimestamp = c.meta.Generation, c.meta.DeletionTimestamp
		wf.Status = api.Status{
			Phase:                      c.phase,
			StoredWorkflowTemplateSpec: toJSON(t, `{entrypoint: main, templates: [{name: main, container: {image: stored}}]}`),
			StoredTemplates: map[string]json.RawMessage{"namespaced/lib/main": toJSON(t,
				`{name: main, container: {image: stored}}`)},
			PersistentVolumeClaims: []corev1.Volume{
				{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}},
				{Name: "theirs", VolumeSource: claim("other-theirs")}, {Name: "own", VolumeSource: claim("w-own")},
			},
		}
		DropSubmittedStatus(wf, cfg)
		p := mustCompile(t, wf, cfg, lib)
		for _, call := range []spec.Step{{Template: "main"}, {TemplateRef: &api.TemplateRef{Name: "lib", Template: "main"}}} {
			if got := mustResolve(t, p, Scope{}, call, lib).Container.Image; got != c.image {
				t.Errorf("%s: the image is %q", name, got)
			}
		}
		var want []corev1.Volume
		if c.image == "stored" {
			want = []corev1.Volume{{Name: "own", VolumeSource: claim("w-own")}}
		}
		if volumes := wf.Status.PersistentVolumeClaims; !reflect.DeepEqual(volumes, want) {
			t.Errorf("%s: the volumes are %v", name, volumes)
		}
	}
}

func TestAPhaseDoesNotSpareARestrictedWorkflowValidation(t *testing.T) {
	lib := library(t, map[string]string{"lib": `{` + onePod + `}`})
	wf := workflow(t, `{workflowTemplateRef: {name: lib}, entrypoint: absent}`)
	wf.Status.Phase = api.Running
	if p, _, _ := Compile(wf, &config.Config{TemplateReferencing: config.ReferencingStrict}, lib); p != nil {
		t.Error("an entrypoint that is no template was accepted")
	}
}
