package plan

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"pgregory.net/rapid"
)

func TestMergeAgreesWithKubernetes(t *testing.T) {
	word := rapid.SampledFrom([]string{"", "a", "b", "c", "d", "e"})
	name := word.Filter(func(s string) bool { return s != "" })
	env := rapid.Custom(func(t *rapid.T) corev1.EnvVar {
		return corev1.EnvVar{Name: name.Draw(t, "name"), Value: word.Draw(t, "value")}
	})
	container := rapid.Custom(func(t *rapid.T) corev1.Container {
		return corev1.Container{
			Name: name.Draw(t, "name"), Image: word.Draw(t, "image"), Args: rapid.SliceOfN(word, 0, 2).Draw(t, "args"),
			Env: rapid.SliceOfDistinct(env, func(e corev1.EnvVar) string { return e.Name }).Draw(t, "env"),
		}
	})
	pod := rapid.Custom(func(t *rapid.T) []byte {
		return encode(corev1.PodSpec{
			Containers:   rapid.SliceOfNDistinct(container, 1, 3, func(c corev1.Container) string { return c.Name }).Draw(t, "containers"),
			NodeSelector: rapid.MapOf(name, word).Draw(t, "selector"),
			HostUsers:    rapid.Ptr(rapid.Bool(), true).Draw(t, "hostUsers"),
		})
	})
	rapid.Check(t, func(t *rapid.T) {
		over, under := pod.Draw(t, "over"), pod.Draw(t, "under")
		want, err := strategicpatch.StrategicMergePatch(under, over, corev1.PodSpec{})
		if err != nil {
			t.Fatal(err)
		}
		got := merge(parseObject(over), parseObject(under), reflect.TypeFor[corev1.PodSpec]())
		if g, w := encode(normal(got)), encode(normal(parseObject(want))); string(g) != string(w) {
			t.Fatalf("%s over %s\ngot  %s\nwant %s", over, under, g, w)
		}
	})
}

func normal(tree object) *corev1.PodSpec {
	pod, _ := decode[corev1.PodSpec](encode(tree), fieldPath{}, new(faultList))
	return pod
}

func TestMergeKeepsHooksWholeAndTolerationsWithoutKeys(t *testing.T) {
	over := toJSON(t, `{hooks: {a: {template: own}}, tolerations: [{operator: Exists}], serviceAccountName: ""}`)
	under := toJSON(t, `{hooks: {a: {templateRef: {name: lib}}, b: {template: other}}, tolerations: [{key: k}], serviceAccountName: other}`)
	wantJSON(t, merge(parseObject(over), parseObject(under), specType),
		`{hooks: {a: {template: own}, b: {template: other}}, tolerations: [{operator: Exists}, {key: k}], serviceAccountName: other}`)
}
