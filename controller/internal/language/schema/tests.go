package schema

import (
	"io/fs"
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
)

// Test returns the schema of a file of tests.
func Test(repository fs.FS) ([]byte, error) {
	g := newGenerator(repository)
	g.described = reflect.TypeFor[testspec.Test]().PkgPath()

	duration := ofType("string", "integer")
	duration.Pattern = `^([0-9]+d?|([0-9.]+([nuµm]?s|m|h))+)$`
	phase := choice(testspec.Phases, "^$")
	// With no type at all, an editor would complete the field without its colon.
	g.special[reflect.TypeFor[testspec.Text]()] = ofType("string", "number", "boolean", "array", "object")
	g.special[reflect.TypeFor[testspec.Time]()] = ofType("string")
	g.special[reflect.TypeFor[testspec.Duration]()] = duration
	g.special[reflect.TypeFor[testspec.Fault]()] = choice(testspec.Faults, "^$")
	g.special[reflect.TypeFor[testspec.Verb]()] = choice(testspec.Verbs, "^$")
	g.special[reflect.TypeFor[api.Phase]()] = phase
	g.special[reflect.TypeFor[testspec.Node]()] = &node{
		If: ofType("object"), Then: g.of(reflect.TypeFor[testspec.NodeFields]()), Else: phase, Examples: phase.Examples,
	}

	test := g.object(reflect.TypeFor[testspec.Test]())
	test.Properties["apiVersion"] = oneOf(testspec.APIVersion)

	// The Go type keeps these fields as JSON text, and a test compares their values as text.
	g.anyScalar = true
	fields := g.definitions["testspec.NodeFields"].Properties
	fields["pod"].Ref = g.of(reflect.TypeFor[corev1.Pod]()).Ref
	fields["container"].Ref = g.of(reflect.TypeFor[corev1.Container]()).Ref

	return g.file("Oarlock test", testspec.APIVersion, []string{testspec.Kind}, whenKind(oneOf(testspec.Kind), test))
}
