package preview

import (
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/controller/manifest"
	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/checkup"
)

// review is the state of one migration check.
type review struct {
	Options
	// kube makes each of its writes as a dry run.
	kube *store.Kube
	// cfg has only the flags until the ConfigMap has been read.
	cfg *config.Config
	// scope has the namespaces to list, or the empty one for all.
	scope []string
	// crdsOptional says that a kind which the cluster lacks has no objects.
	crdsOptional bool

	problems []problem
	objects  int
	// templates holds the WorkflowTemplates and ClusterWorkflowTemplates, by subject.
	templates map[string]json.RawMessage
	// namespaces are those of the objects that were looked at.
	namespaces map[string]bool
	habits     map[string]*habits
}

// A problem has no remedy of its own if it comes from package manifest, whose causes say what to write.
type problem struct {
	manifest.Problem
	severity checkup.Severity
	remedy   string
}

func newReview(cluster *rest.Config, o Options) (*review, error) {
	rules, err := argoversion.Parse(o.ArgoVersion)
	if err != nil {
		return nil, err
	}
	cluster = rest.CopyConfig(cluster)
	cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return dryRunner{next} })
	kube, err := store.NewCommandKube(cluster)
	return &review{
		Options: o, kube: kube, cfg: &config.Config{Settings: config.Settings{Argo: rules, StrictFields: o.StrictFields}}, scope: []string{""},
		templates: map[string]json.RawMessage{}, namespaces: map[string]bool{}, habits: map[string]*habits{},
	}, err
}

// dryRunner makes a dry run of each write, so that a pod can be tried by the very code with which a replica creates it.
type dryRunner struct{ next http.RoundTripper }

func (d dryRunner) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("dryRun", metav1.DryRunAll)
		request.URL.RawQuery = query.Encode()
	}
	return d.next.RoundTrip(request)
}

func (r *review) add(severity checkup.Severity, subject, cause, remedy string) {
	r.problems = append(r.problems, problem{manifest.Problem{File: subject, Cause: cause, Warning: severity != checkup.Error}, severity, remedy})
}

func (r *review) addAll(findings checkup.Findings) {
	for _, f := range findings {
		r.add(f.Severity, f.Subject, f.Cause, f.Remedy)
	}
}

func (r *review) asProblems() manifest.Problems {
	problems := manifest.Problems{}
	for _, p := range r.problems {
		if p.remedy != "" && p.severity != checkup.Note {
			p.Cause += "; " + p.remedy
		}
		problems = append(problems, p.Problem)
	}
	return problems
}

func (r *review) asFindings() (findings checkup.Findings) {
	for _, p := range r.problems {
		if p.Path != "" {
			p.Cause = p.Path + ": " + p.Cause
		}
		switch {
		case p.remedy != "":
			findings.Add(p.severity, p.File, p.Cause, p.remedy)
		case p.Warning:
			findings.Add(checkup.Warning, p.File, p.Cause, "it would still run, so edit it only if that is not what you want")
		default:
			findings.Add(checkup.Error, p.File, p.Cause, "correct it, or delete it if nothing uses it")
		}
	}
	return findings
}
