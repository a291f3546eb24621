package job

import (
	"strings"
	"testing"
)

func TestFlagsAreCarriedOutOrRefusedByName(t *testing.T) {
	for flags, want := range map[string]string{
		"-n other configmap a b --wait=false": "",
		"pods -l a=b --now -o json":           "",
		"deploy/a --kubeconfig /etc/other":    "--kubeconfig",
		"-f /tmp/manifest":                    "-f",
		"pods a --cascade=sideways":           "--cascade",
	} {
		_, err := (&Resource{Action: Delete, Flags: strings.Fields(flags)}).Command()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", flags, err, want)
		}
	}
}

func FuzzCommand(f *testing.F) {
	f.Add("-n other deploy/a --dry-run", "status.ready > 1")
	f.Fuzz(func(_ *testing.T, flags, condition string) {
		_, _ = (&Resource{Action: Delete, Flags: strings.Split(flags, " "), SuccessCondition: condition}).Command()
	})
}
