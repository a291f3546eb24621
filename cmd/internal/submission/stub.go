package submission

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/offline"
	"oarlock.dev/oarlock/internal/install"
)

const (
	// AllPods is the name of the stub for each template that runs a pod and has no stub of its own. With an empty
	// command, such a template prints a placeholder.
	AllPods = "*"

	// stubImage runs a stub that has no use for the template's image.
	stubImage = "busybox"
	// annotationStubbed marks an object that has stubs, so that it never replaces a real one.
	annotationStubbed = "oarlock.dev/stubbed"
	// stayUp keeps a daemon running until it is stopped.
	stayUp = "trap 'exit 0' TERM; while sleep 3600 & wait $!; do :; done"
)

var (
	// podTypes are the types of template that run a pod.
	podTypes = []string{"container", "script", "containerSet", "resource", "http", "data", "plugin"}
	// replacedFields say what a template runs, and where its logs go.
	replacedFields = append([]string{"steps", "dag", "suspend", "initContainers", "sidecars", "archiveLocation"}, podTypes...)
	// keptFields are the fields of a container that a stub keeps.
	keptFields = []string{"image", "imagePullPolicy", "env", "envFrom", "volumeMounts", "workingDir", "securityContext"}
)

// stubber puts the stubs into the workflow and the shared templates.
type stubber struct {
	*Submission
	// roots are those documents, by their index. layers are the specs among them that the workflow's is merged from.
	roots  map[int]object
	layers []object
	// reached are the specs that the workflow leads to, as they were written.
	reached []object
	// templates are those of all the roots.
	templates []object
	// podPatch is what every stub takes out of its pod.
	podPatch string
	// parameterOf and resultOf give placeholders, by the name of a parameter and of a template.
	parameterOf, resultOf func(name string) string
}

func (s *Submission) stub() error {
	if len(s.options.Stubs) == 0 {
		return nil
	}
	b := newStubber(s)
	if err := b.checkNames(); err != nil {
		return err
	}
	var changed []int
	for _, i := range slices.Sorted(maps.Keys(b.roots)) {
		stubbed := false
		for _, template := range templatesOf(at[object](b.roots[i], "spec")) {
			stubbed = b.stubTemplate(template) || stubbed
		}
		// A cluster's own template is never replaced, so there one with no stub must stay as it is.
		if stubbed || s.stubsAll() || i == s.workflow || !s.isRemote() {
			changed = append(changed, i)
		}
	}
	for _, i := range changed {
		b.adaptSpec(at[object](b.roots[i], "spec"))
		if i != s.workflow {
			objectAt(b.roots[i], "metadata", "annotations")[annotationStubbed] = "true"
		}
		var err error
		if s.docs[i].JSON, err = json.Marshal(b.roots[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Submission) stubsAll() bool {
	_, all := s.options.Stubs[AllPods]
	return all
}

func newStubber(s *Submission) *stubber {
	b := &stubber{Submission: s, roots: map[int]object{}}
	own := specOf(s.docs[s.workflow])
	b.layers = []object{own}
	base := refsOf(object{"workflowTemplateRef": own["workflowTemplateRef"]})
	for i, d := range s.docs {
		root := parse(d.JSON)
		if spec := at[object](root, "spec"); spec != nil && (isShared(d) || i == s.workflow) {
			b.roots[i], b.templates = root, append(b.templates, templatesOf(spec)...)
			if slices.Contains(base, keyOf(d)) && s.isNear(d) {
				b.layers = append(b.layers, spec)
			}
		}
	}
	b.reached, _ = s.reach(nil)
	b.podPatch = b.makePodPatch()
	b.parameterOf, b.resultOf = offline.Placeholders(s.docs)
	return b
}

func (b *stubber) checkNames() error {
	known := map[string]bool{}
	for _, template := range b.templates {
		known[nameOf(template)] = true
	}
	delete(known, "")
	for _, name := range slices.Sorted(maps.Keys(b.options.Stubs)) {
		if name != AllPods && !known[name] {
			return fmt.Errorf("--stub: the files have no template %q; they have: %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil
}

func runsPod(template object) bool {
	return slices.ContainsFunc(podTypes, func(field string) bool { return template[field] != nil })
}

func isStub(template object) bool {
	return at[string](template, "metadata", "labels", install.LabelStub) != ""
}

// stubTemplate makes a template run a shell command, if there is a stub for it.
func (b *stubber) stubTemplate(template object) (stubbed bool) {
	command, byName := b.options.Stubs[nameOf(template)]
	if !byName {
		if command, stubbed = b.options.Stubs[AllPods]; !stubbed || !runsPod(template) {
			return false
		}
	}
	bare := !byName && command == ""
	container := object{"image": stubImage}
	for _, body := range []string{"container", "script"} {
		for _, field := range keptFields {
			if value, ok := at[object](template, body)[field]; ok {
				container[field] = value
			}
		}
	}
	if bare {
		command = "echo '" + b.resultOf(nameOf(template)) + "'"
	}
	if bare && !b.isRemote() {
		// With --images=pull, the template's own image may be large, or out of this machine's reach.
		container["image"] = stubImage
	}
	if !byName && at[bool](template, "daemon") {
		command += "\n" + stayUp
	}
	for _, field := range replacedFields {
		delete(template, field)
	}
	if b.isRemote() {
		// Real runs would find the stub's outputs in the cache.
		delete(template, "memoize")
	}
	template["container"], template["podSpecPatch"] = container, b.podPatch
	objectAt(template, "metadata", "labels")[install.LabelStub] = "true"
	b.stubArtifacts(template)
	container["command"], container["args"] = shell(command, b.stubOutputs(template, bare))
	return true
}

// lacks reports whether an object is known to be neither in the files nor on the cluster.
func (b *stubber) lacks(kind, namespace, name string) bool {
	for _, d := range b.docs {
		if d.Kind == kind && (d.Name == name || hasTag(name)) && (d.Namespace == namespace || d.Namespace == "" && namespace == b.namespace) {
			return false
		}
	}
	return !b.isRemote() || !hasTag(name) && b.options.Lacks(strings.ToLower(kind)+"s", namespace, name)
}
