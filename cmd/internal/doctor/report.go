package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/checkup"
)

// A Report is all that doctor has found. Scripts rely on its JSON.
type Report struct {
	Kubernetes string `json:"kubernetes"`
	// Argo is nil if none was found.
	Argo *Argo `json:"argo"`
	// Namespaces are those that were checked, and Objects counts what was linted in them.
	Namespaces []string         `json:"namespaces"`
	Objects    int              `json:"objects"`
	Values     deploy.Values    `json:"values"`
	Findings   checkup.Findings `json:"findings"`
	Unseen     []string         `json:"unseen"`
}

// Argo describes Argo's controller.
type Argo struct {
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Version    string `json:"version"`
	ConfigMap  string `json:"configMap"`
	InstanceID string `json:"instanceID"`
	Replicas   int32  `json:"replicas"`
	Filtered   bool   `json:"filtered"`
}

// unseen completes "A dry run cannot show".
var unseen = []string{
	"whether a pod may be updated, as Oarlock must to remove its gate and finalizer",
	"whether Kubernetes nodes can pull Oarlock's image, in each namespace, and have room for its pods",
	"what a webhook with side effects does, since it may skip or refuse a dry run",
	"what a policy does for Oarlock's service account, since these requests were yours",
	"what a policy makes of your own steps, or of a namespace that does not exist yet",
	"whether the replicas can reach etcd, each other, your database and your registries",
}

var severities = []checkup.Severity{checkup.Error, checkup.Warning, checkup.Note}

// gravestFirst sorts findings, and drops repeats.
func gravestFirst(findings checkup.Findings) checkup.Findings {
	sorted, seen := checkup.Findings{}, map[checkup.Finding]bool{}
	for _, severity := range severities {
		for _, f := range findings {
			if f.Severity == severity && !seen[f] {
				sorted, seen[f] = append(sorted, f), true
			}
		}
	}
	return sorted
}

// Text returns the report for a terminal.
func (r *Report) Text() (string, error) {
	values, err := yaml.Marshal(r.Values)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Kubernetes  %s\nArgo        %s\nNamespaces  %s\n\n",
		view.Clean(r.Kubernetes), view.Clean(r.Argo.describe()), cmp.Or(checkup.Some(r.Namespaces), "none"))
	if len(r.Values) > 0 {
		out.WriteString("The chart's values, which --values prints alone:\n")
		for line := range strings.Lines(string(values)) {
			out.WriteString("  " + view.CleanLines(line))
		}
		out.WriteString("\n")
	}
	out.WriteString(FindingsText(r.Findings))
	out.WriteString("A dry run cannot show:\n  - " + strings.Join(r.Unseen, "\n  - ") + "\n\n" + count(r.Objects, "object"))
	for _, severity := range severities {
		others := func(f checkup.Finding) bool { return f.Severity != severity }
		out.WriteString(", " + count(len(slices.DeleteFunc(slices.Clone(r.Findings), others)), string(severity)))
	}
	return out.String() + "\n", nil
}

// FindingsText returns findings for a terminal. Those that differ only in their subject are told together.
func FindingsText(findings checkup.Findings) string {
	var order checkup.Findings
	subjects := map[checkup.Finding][]string{}
	for _, f := range findings {
		subject := f.Subject
		if f.Subject = ""; subjects[f] == nil {
			order = append(order, f)
		}
		subjects[f] = append(subjects[f], subject)
	}
	var out strings.Builder
	for _, f := range order {
		// A line break in a user's text must not pass for a finding of its own.
		fmt.Fprintf(&out, "%s: %s\n  Cause:  %s\n  Remedy: %s\n\n",
			f.Severity, view.Clean(checkup.Some(subjects[f])), view.Clean(f.Cause), view.Clean(f.Remedy))
	}
	return out.String()
}

func (a *Argo) describe() string {
	if a == nil {
		return "no controller found"
	}
	parts := []string{cmp.Or(a.Version, "an unknown version"), a.Kind + " " + a.Namespace + "/" + a.Name}
	if a.InstanceID != "" {
		parts = append(parts, "instanceID "+a.InstanceID)
	}
	if a.Replicas == 0 {
		parts = append(parts, "scaled to 0")
	}
	if a.Filtered {
		parts = append(parts, "with the filter")
	}
	return strings.Join(parts, ", ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
