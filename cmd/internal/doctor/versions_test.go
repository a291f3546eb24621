package doctor

import (
	"testing"

	"oarlock.dev/oarlock/internal/checkup"
)

func TestKubernetesVersionsAreJudgedAsCloudsWriteThem(t *testing.T) {
	for version, want := range map[string]checkup.Severity{
		"v1.29.15-eks-4096722": checkup.Error, "v1.30.0-gke.1": checkup.Warning, "v1.31.0+k3s1": "", "v2.0.0": "", "unknown": checkup.Warning,
	} {
		var got checkup.Severity
		for _, f := range judgeKubernetes(version) {
			got = f.Severity
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}
