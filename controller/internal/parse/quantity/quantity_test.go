package quantity

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func limit(value string) string {
	return `{"containers":[{"name":"a"},{"resources":{"limits":{"memory":` + value + `}}}]}`
}

func TestCostlyQuantitiesAreNamed(t *testing.T) {
	const memory = "containers[1].resources.limits.memory: "
	for text, path := range map[string]string{
		limit(`"1e-999999999"`):                               memory,
		limit(`" 1E+999999999 "`):                             memory,
		limit(`1e-999999999`):                                 memory,
		limit(`"1e100"`):                                      memory,
		limit(`"1e4294967296999999999"`):                      memory,
		limit(`"0.` + strings.Repeat("0", 1<<20) + `1"`):      memory,
		limit(`"1e-999999999","memory":"1"`):                  memory,
		`{"Overhead":{"cpu":"1e-999"}}`:                       "Overhead.cpu: ",
		`{"volumes":[{"emptyDir":{"sizeLimit":"1e-99999"}}]}`: "volumes[0].emptyDir.sizeLimit: ",
	} {
		if err := Check[corev1.PodSpec]([]byte(text)); !errors.Is(err, ErrOutOfRange) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%.100s: got %v, want an error at %s", text, err, path)
		}
	}
}

func TestAllElsePasses(t *testing.T) {
	const number = `"1e-999999999"`
	for _, text := range []string{
		`{"hostname":` + number + `,"overhead":{"a":"1e99","b":"1e-099","c":"12Ei","d":"5E","e":9223372036854775807,"f":null}}`,
		`{"containers":[{"args":[` + number + `],"env":[{"name":"memory","value":` + number + `}]}]}`,
		`{"unknown":{"overhead":{"cpu":` + number + `}}}`,
		`{"overhead":{"cpu":` + number,
	} {
		if err := Check[corev1.PodSpec]([]byte(text)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// What Check lets through is parsed, so a miss shows as a huge scale or as a hang.
func FuzzCheck(f *testing.F) {
	for _, value := range []string{`"1e-999"`, `"1.5Gi"`, `1e99`, `"1e-99","memory":"1e-100"`} {
		f.Add(limit(value))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s corev1.PodSpec
		if Check[corev1.PodSpec]([]byte(text)) != nil || json.Unmarshal([]byte(text), &s) != nil {
			return
		}
		for _, c := range s.Containers {
			for name, amount := range c.Resources.Limits {
				if scale := amount.AsDec().Scale(); scale < -maxExponent {
					t.Errorf("%s has the scale %d", name, scale)
				}
			}
		}
	})
}
