package plan

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

var artifactStrategies = []storage.GCStrategy{"", storage.OnWorkflowCompletion, storage.OnWorkflowDeletion, storage.Never}

// checkArtifacts checks what holds for every list of artifacts. computed allows tags in their names.
func (v *validator) checkArtifacts(artifacts []storage.Artifact, at place, computed bool) {
	names := make([]api.Parameter, len(artifacts))
	for i := range artifacts {
		a := &artifacts[i]
		names[i].Name = a.Name
		v.warnOfBareExpression(a.FromExpression, at.index(i).field("fromExpression"))
		v.checkStrategy(a.GC, at.index(i).field("artifactGC"))
	}
	v.checkParameterNames(names, at, computed)
}

// checkSource checks where an argument or an output comes from. Argo looks at less of those than of an input.
func (v *validator) checkSource(a *storage.Artifact, at place, both Kind) {
	if a.From != "" && a.FromExpression != "" {
		v.add(both, at, "shouldn't have both `from` and `fromExpression`")
	}
	v.as(v.unchecked(), func() { v.checkLocation(&a.Location, at) })
}

func (v *validator) checkStrategy(gc *storage.GC, at place) {
	if gc != nil && !slices.Contains(artifactStrategies, gc.Strategy) && !hasTag(string(gc.Strategy)) {
		v.warn(at.field("strategy"), "unknown strategy '%s' deletes nothing; choose one of: %s", string(gc.Strategy), choices(artifactStrategies))
	}
}

func (v *validator) checkLocation(l *storage.Location, at place) {
	switch {
	case l.Git != nil && l.Git.Repo == "":
		v.fail(at.field("git"), "git.repo is required")
	case l.HDFS != nil && l.HDFS.Path == "":
		v.fail(at.field("hdfs"), "hdfs.path is required")
	case l.HDFS != nil && !path.IsAbs(l.HDFS.Path) && !hasTag(l.HDFS.Path):
		v.fail(at.field("hdfs.path"), "hdfs.path must be an absolute file path")
	case l.ByPlugin():
		v.checkArtifactPlugin(l, at.field("plugin"))
	}
}

func (v *validator) checkArtifactPlugin(l *storage.Location, at place) {
	switch name := l.Plugin.Name; {
	case name != "" && l.Plugin.Configuration == "":
		v.warn(at, "without a configuration the name '%s' is ignored, and the artifact repository is used", name)
	case v.purpose == running && l.Complete() && !hasTag(name): // Only the controller knows its drivers.
		kind := Invalid
		if v.pastEntrypoint {
			kind = v.lenient()
		}
		if _, err := v.plan.layers.cfg.ArtifactDrivers.Find(name); err != nil {
			v.add(kind, at.field("name"), "%s", err.Error())
		}
	}
}

// checkArtifactArguments checks what a step, or the workflow, passes. optional allows an artifact to have no place yet.
func (v *validator) checkArtifactArguments(artifacts []storage.Artifact, at place, optional bool) {
	v.checkArtifacts(artifacts, at, true)
	for i := range artifacts {
		v.checkSource(&artifacts[i], at.index(i), v.kind)
		if a := &artifacts[i]; !a.Refers() && !a.Given() && !optional {
			v.fail(at.index(i), "%s.from, artifact location, or key is required", a.Name)
		}
	}
}

// checkArtifactsSupplied reports each input that has no place of its own, and none in args.
func (v *validator) checkArtifactsSupplied(t *Template, args spec.Arguments, at place, kind Kind) {
	if len(t.parameters().requiredArtifacts) == 0 {
		return
	}
	given := make(map[string]bool, len(args.Artifacts))
	for i := range args.Artifacts {
		if hasTag(args.Artifacts[i].Name) {
			return
		}
		given[args.Artifacts[i].Name] = true
	}
	for _, name := range t.parameters().requiredArtifacts {
		if v.full(kind) {
			return
		}
		if !given[name] {
			v.add(kind, at, "inputs.artifacts.%s was not supplied", name)
		}
	}
}

func (v *validator) checkInputArtifacts(f *frame) {
	t := f.written
	if len(t.Inputs.Artifacts) == 0 {
		return
	}
	at := f.at.field("inputs.artifacts")
	v.checkArtifacts(t.Inputs.Artifacts, at, false)
	mounted, overlap := map[string]string{}, v.kind
	if t.Container == nil {
		overlap = v.unchecked()
	}
	for _, m := range ownMounts(t) {
		mounted[m.MountPath] = "volumeMounts." + m.Name
	}
	for i := range t.Inputs.Artifacts {
		a, at := &t.Inputs.Artifacts[i], at.index(i)
		v.checkLocation(&a.Location, at)
		if a.From != "" {
			v.fail(at.field("from"), "from not valid in inputs")
		}
		if v.checkPath(f, a, at); mounted[a.Path] != "" && a.Path != "" {
			v.add(overlap, at.field("path"), "path '%s' already mounted in %s", a.Path, mounted[a.Path])
		}
		mounted[a.Path] = "inputs.artifacts." + a.Name
		if f.NodeType().RunsPod() {
			// Argo sees only the path's tags. Those in raw data are often another workflow's.
			v.checkVariables(f, &a.Path, at.field("path"))
			v.as(v.unchecked(), func() { v.checkVariables(f, a, at, "name", "path") })
		}
	}
}

func ownMounts(t *spec.Template) []corev1.VolumeMount {
	switch {
	case t.Container != nil:
		return t.Container.VolumeMounts
	case t.ContainerSet != nil:
		return t.ContainerSet.VolumeMounts
	}
	return nil
}

func (v *validator) checkPath(f *frame, a *storage.Artifact, at place) {
	switch _, err := a.CleanPath(); {
	case f.damaged:
	case f.NodeType().RunsPod() && err != nil:
		v.fail(at, "artifact '%s': %s", a.Name, err.Error())
	case !f.NodeType().RunsPod() && a.Path != "":
		v.fail(at.field("path"), "path only valid in container/script templates")
	}
}

func (v *validator) checkOutputArtifacts(f *frame) {
	t := f.written
	if t.ArchiveLocation != nil {
		v.checkLocation(t.ArchiveLocation, f.at.field("archiveLocation"))
	}
	if len(t.Outputs.Artifacts) == 0 {
		return
	}
	at := f.at.field("outputs.artifacts")
	v.checkArtifacts(t.Outputs.Artifacts, at, true)
	if t.CallsOut() {
		v.differs(at, "this kind of template leaves no files, so these artifacts are not stored")
	}
	for i := range t.Outputs.Artifacts {
		a := &t.Outputs.Artifacts[i]
		v.checkSource(a, at.index(i), v.unchecked())
		v.checkPath(f, a, at.index(i))
		v.export("artifacts.", a.GlobalName, at.index(i))
	}
}

// checkStorage checks the workflow's own settings for artifacts and plugins.
func (v *validator) checkStorage() {
	s, l := v.plan.Spec, v.plan.layers
	if len(s.Arguments.Artifacts) > 0 {
		v.checkArtifactArguments(s.Arguments.Artifacts, l.origin("arguments").field("artifacts"), v.purpose == Draft || v.purpose == Shared || l.damaged)
	}
	if s.ArtifactGC != nil {
		v.checkStrategy(&s.ArtifactGC.GC, l.origin("artifactGC"))
	}
	for i := range s.ExecutorPlugins {
		plugin := &s.ExecutorPlugins[i]
		if len(plugin.Spec.Sidecar.Container.Ports) == 0 {
			v.warn(l.origin("executorPlugins").index(i), "plugin templates fail if they run: plugin '%s' has no port", cmp.Or(plugin.Name, "?"))
		}
	}
}
