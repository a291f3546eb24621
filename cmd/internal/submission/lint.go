package submission

import (
	"encoding/json"
	"slices"
	"strings"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/manifest"
)

// templateSource is manifest.Options.Library.
type templateSource = func(kind, namespace, name string) json.RawMessage

// Lint checks the submission for the embedded cluster, which has no templates of its own and pulls no images.
func (s *Submission) Lint() manifest.Problems { return s.lint(true, nil) }

// LintForImages is Lint for an embedded cluster that does pull images.
func (s *Submission) LintForImages() manifest.Problems { return s.lint(false, nil) }

// lint gives all that is wrong with the workflow, and the errors of `oarlock lint --strict=false` in the other objects.
func (s *Submission) lint(pullsNoImages bool, cluster templateSource) manifest.Problems {
	stored := manifest.Options{Lenient: true, ArgoVersion: s.options.ArgoVersion, Namespace: s.namespace, Library: cluster}
	submitted := stored
	submitted.Submit, submitted.Local = true, pullsNoImages
	problems := manifest.Lint(s.docs, submitted)

	others := manifest.Lint(slices.Concat(s.docs, s.unused), stored)
	if s.source.Kind == api.KindCronWorkflow {
		others = append(others, manifest.Lint([]manifest.Document{scheduleOf(s.source)}, stored)...)
	}
	problems = addErrors(problems, others, func(p manifest.Problem) manifest.Problem { return p })
	if len(s.options.Stubs) > 0 && !problems.Failed() {
		problems = addErrors(problems, manifest.Lint(s.unstubbed, submitted), func(p manifest.Problem) manifest.Problem {
			p.Warning, p.Cause = true, p.Cause+"; without --stub the workflow is refused"
			return p
		})
	}
	if problems.Failed() {
		return problems
	}
	reached, onCluster := s.reach(cluster)
	return slices.Concat(problems, s.notes, s.unusedParameters(reached), s.outOfReach(onCluster))
}

// scheduleOf returns a CronWorkflow with a faultless workflowSpec. The real one is checked as the Workflow's spec, with the
// parameters and stubs that it will run with.
func scheduleOf(cron manifest.Document) manifest.Document {
	root := parse(cron.JSON)
	objectAt(root, "spec")["workflowSpec"] = json.RawMessage(`{"entrypoint":"a","templates":[{"name":"a","suspend":{}}]}`)
	cron.JSON, _ = json.Marshal(root) // It was read from JSON.
	return cron
}

// addErrors adds the errors among more that are not yet known.
func addErrors(problems, more manifest.Problems, reword func(manifest.Problem) manifest.Problem) manifest.Problems {
	for _, p := range more {
		if !p.Warning && !slices.ContainsFunc(problems, func(known manifest.Problem) bool {
			return !known.Warning && known.File == p.File && known.Line == p.Line && known.Column == p.Column && known.Cause == p.Cause
		}) {
			problems = append(problems, reword(p))
		}
	}
	return problems
}

// reach returns the workflow's spec as it was written, and then those of the shared templates that it leads to. It also names
// those of them that are on the cluster, and not in the files.
func (s *Submission) reach(cluster templateSource) (specs []object, onCluster []templateKey) {
	specs = []object{specOf(s.unstubbed[len(s.unstubbed)-1])}
	seen := map[templateKey]bool{}
	for i := 0; i < len(specs); i++ {
		for _, ref := range refsOf(specs[i]) {
			inFiles := false
			for _, d := range s.unstubbed {
				// A name with a tag may turn out to be any.
				if isShared(d) && s.isNear(d) && (keyOf(d) == ref || hasTag(ref.name)) {
					inFiles = true
					if !seen[keyOf(d)] {
						seen[keyOf(d)], specs = true, append(specs, specOf(d))
					}
				}
			}
			if inFiles || seen[ref] || cluster == nil {
				continue
			}
			seen[ref] = true
			if data := cluster(ref.kind, s.namespace, ref.name); data != nil {
				specs, onCluster = append(specs, at[object](parse(data), "spec")), append(onCluster, ref)
			}
		}
	}
	return specs, onCluster
}

// isNear reports whether the workflow can refer to an object by its name.
func (s *Submission) isNear(d manifest.Document) bool {
	return d.Namespace == "" || d.Namespace == s.namespace || d.Kind == api.KindClusterWorkflowTemplate
}

// outOfReach refuses to run real steps for a user who has asked that none runs.
func (s *Submission) outOfReach(onCluster []templateKey) (problems manifest.Problems) {
	if !s.stubsAll() {
		return nil
	}
	for _, ref := range onCluster {
		problems = append(problems, manifest.Problem{File: s.source.File,
			Cause: "--stub '*' cannot stub " + ref.kind + " " + ref.name + ", which is on the cluster and not in the files"})
	}
	return problems
}

func (s *Submission) warning(cause string) manifest.Problem {
	return manifest.Problem{File: s.source.File, Cause: cause, Warning: true}
}

func hasTag(text string) bool { return strings.Contains(text, "{{") }
