package plan

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/language/spec"
)

var artifactStrategies = []storage.GCStrategy{"", storage.OnWorkflowCompletion, storage.OnWorkflowDeletion, storage.Never}

// artifactChecker checks the artifacts of arguments, inputs and outputs.
type artifactChecker struct {
	// drivers are the artifact plugins that the controller is configured with.
	drivers config.ArtifactDrivers
	// unknownDriver is the kind of the fault for an artifact that names any other plugin.
	unknownDriver Kind
}

// checkArguments checks the artifacts that a step or the workflow passes. If sourceOptional is set, an artifact need
// not say yet where it comes from.
func (c artifactChecker) checkArguments(r recorder, artifacts []storage.Artifact, at fieldPath, sourceOptional bool) {
	checkArtifactList(r, artifacts, at, isParameterNameWithTags)
	for i := range artifacts {
		a := &artifacts[i]
		c.checkSource(r, a, at.index(i))
		if !a.Refers() && !a.Given() && !sourceOptional {
			r.fail(at.index(i), "%s.from, artifact location, or key is required", a.Name)
		}
	}
}

func (c artifactChecker) checkInputs(r recorder, f *frame) {
	t, list := f.written, f.at.field("inputs.artifacts")
	checkArtifactList(r, t.Inputs.Artifacts, list, isParameterName)
	// Argo refuses overlapping paths only in a container template.
	mounted, ofOverlap := map[string]string{}, r
	if t.Container == nil {
		ofOverlap = r.lax()
	}
	for _, m := range ownMounts(t) {
		mounted[m.MountPath] = "volumeMounts." + m.Name
	}
	for i := range t.Inputs.Artifacts {
		a, at := &t.Inputs.Artifacts[i], list.index(i)
		c.checkLocation(r, &a.Location, at)
		if a.From != "" {
			r.fail(at.field("from"), "from not valid in inputs")
		}
		checkPath(r, f.Template, a, at)
		if mounted[a.Path] != "" && a.Path != "" {
			ofOverlap.fail(at.field("path"), "path '%s' already mounted in %s", a.Path, mounted[a.Path])
		}
		mounted[a.Path] = "inputs.artifacts." + a.Name
		if f.NodeType().RunsPod() {
			// Argo checks only the tags in the path. Those in raw data often belong to another workflow.
			f.checkVariables(r, &a.Path, at.field("path"))
			f.checkVariables(r.lax(), a, at, "name", "path")
		}
	}
}

func (c artifactChecker) checkOutputs(r recorder, f *frame) {
	t, at := f.written, f.at.field("outputs.artifacts")
	if t.ArchiveLocation != nil {
		c.checkLocation(r, t.ArchiveLocation, f.at.field("archiveLocation"))
	}
	checkArtifactList(r, t.Outputs.Artifacts, at, isParameterNameWithTags)
	if t.CallsOut() && len(t.Outputs.Artifacts) > 0 {
		r.differs(at, "this kind of template leaves no files, so these artifacts are not stored")
	}
	for i := range t.Outputs.Artifacts {
		a := &t.Outputs.Artifacts[i]
		c.checkSource(r.lax(), a, at.index(i))
		checkPath(r, f.Template, a, at.index(i))
		f.globals.export(r, "artifacts.", a.GlobalName, at.index(i))
	}
}

// checkSource checks where an argument or an output comes from. Argo checks a location only in an input.
func (c artifactChecker) checkSource(r recorder, a *storage.Artifact, at fieldPath) {
	if a.From != "" && a.FromExpression != "" {
		r.fail(at, "shouldn't have both `from` and `fromExpression`")
	}
	c.checkLocation(r.lax(), &a.Location, at)
}

func (c artifactChecker) checkLocation(r recorder, l *storage.Location, at fieldPath) {
	switch {
	case l.Git != nil && l.Git.Repo == "":
		r.fail(at.field("git"), "git.repo is required")
	case l.HDFS != nil && l.HDFS.Path == "":
		r.fail(at.field("hdfs"), "hdfs.path is required")
	case l.HDFS != nil && !path.IsAbs(l.HDFS.Path) && !hasTag(l.HDFS.Path):
		r.fail(at.field("hdfs.path"), "hdfs.path must be an absolute file path")
	case l.ByPlugin() && l.Plugin.Name != "" && l.Plugin.Configuration == "":
		r.warn(at.field("plugin"), "without a configuration the name '%s' is ignored, and the artifact repository is used", l.Plugin.Name)
	case l.ByPlugin() && r.purpose == running && l.Complete() && !hasTag(l.Plugin.Name): // Lint does not know the drivers.
		if _, err := c.drivers.Find(l.Plugin.Name); err != nil {
			r.add(c.unknownDriver, at.field("plugin.name"), "%s", err.Error())
		}
	}
}

// checkArtifactList checks what holds for arguments, inputs and outputs alike.
func checkArtifactList(r recorder, artifacts []storage.Artifact, at fieldPath, validName func(string) bool) {
	names := make([]api.Parameter, len(artifacts))
	for i := range artifacts {
		a := &artifacts[i]
		names[i].Name = a.Name
		warnOfExpression(r, a.FromExpression, at.index(i).field("fromExpression"))
		checkGCStrategy(r, a.GC, at.index(i).field("artifactGC"))
	}
	checkNames(r, r, names, at, validName)
}

func checkGCStrategy(r recorder, gc *storage.GC, at fieldPath) {
	if gc != nil && !slices.Contains(artifactStrategies, gc.Strategy) && !hasTag(string(gc.Strategy)) {
		const message = "unknown strategy '%s' deletes nothing; choose one of: %s"
		r.warn(at.field("strategy"), message, string(gc.Strategy), choices(artifactStrategies))
	}
}

// checkArtifactsSupplied fails on each required input artifact of a template that is not among args.
func checkArtifactsSupplied(r recorder, t *Template, args []storage.Artifact, at fieldPath) {
	given := make(map[string]bool, len(args))
	for i := range args {
		if hasTag(args[i].Name) {
			return // It may turn out to supply any input.
		}
		given[args[i].Name] = true
	}
	checkRequired(r, "artifacts", t.signature().requiredArtifacts, given, at)
}

// ownMounts returns the mounts that an input artifact's path may not overlap.
func ownMounts(t *spec.Template) []corev1.VolumeMount {
	switch {
	case t.Container != nil:
		return t.Container.VolumeMounts
	case t.ContainerSet != nil:
		return t.ContainerSet.VolumeMounts
	}
	return nil
}

func checkPath(r recorder, t *Template, a *storage.Artifact, at fieldPath) {
	_, err := a.CleanPath()
	switch {
	case t.damaged:
	case t.NodeType().RunsPod() && err != nil:
		r.fail(at, "artifact '%s': %s", a.Name, err.Error())
	case !t.NodeType().RunsPod() && a.Path != "":
		r.fail(at.field("path"), "path only valid in container/script templates")
	}
}
