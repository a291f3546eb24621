package doctor

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/version"

	"oarlock.dev/oarlock/internal/argoversion"
	"oarlock.dev/oarlock/internal/checkup"
)

var (
	oldestKubernetes = version.MajorMinor(1, 30)
	// fastKubernetes serves consistent lists from its cache.
	fastKubernetes = version.MajorMinor(1, 31)
)

func judgeKubernetes(gitVersion string) (findings checkup.Findings) {
	subject := "Kubernetes " + gitVersion
	switch v, err := version.ParseGeneric(gitVersion); {
	case err != nil:
		findings.Add(checkup.Warning, subject, "that version cannot be read", "make sure that it is "+oldestKubernetes.String()+" or later")
	case v.LessThan(oldestKubernetes):
		findings.Add(checkup.Error, subject, "Oarlock needs "+oldestKubernetes.String()+" or later", "upgrade the cluster")
	case v.LessThan(fastKubernetes):
		findings.Add(checkup.Warning, subject, "each shard that starts makes the API server read every workflow from its etcd",
			"if you keep thousands of workflows, upgrade to "+fastKubernetes.String()+" or later")
	}
	return findings
}

// argoVersion returns the version for Oarlock to follow, or "" if it cannot follow Argo's.
func (p *Plan) argoVersion() string {
	found := cmp.Or(p.options.ArgoVersion, p.argo.Version())
	if found == "" {
		p.Findings.Add(checkup.Warning, p.argo.subject(),
			"its image's tag tells no version, so Oarlock would follow Argo "+argoversion.Default, "name the version with --argo-version")
	} else if _, err := argoversion.Parse(found); err != nil {
		p.Findings.Add(checkup.Error, p.argo.subject(), "Oarlock cannot take over from Argo "+found+": "+err.Error(),
			"move Argo to such a version first or, if the tag is not Argo's version, give --argo-version")
		return ""
	}
	return found
}
