package main

import (
	"slices"
	"strings"
	"testing"
)

func TestAFlagMeansTheSameInEveryCommand(t *testing.T) {
	meanings := map[string]string{
		"namespace": namespaceUsage, "oarlock-namespace": oarlockNamespaceUsage, "argo-namespace": argoNamespaceUsage,
		"configmap": configMapUsage, "database": databaseUsage,
	}
	// These were released with -n for the installation. No other command may join them.
	older := []string{"adopt", "doctor", "drain", "manifests", "release", "reshard", "return", "rotate"}
	for _, command := range newRoot().Commands() {
		flags := command.Flags()
		for name, meaning := range meanings {
			flag := flags.Lookup(name)
			if flag == nil {
				continue
			}
			if name == "namespace" && slices.Contains(older, command.Name()) {
				meaning = olderNameUsage
			}
			if !strings.HasPrefix(flag.Usage, meaning) || flag.DefValue != "" {
				t.Errorf("%s --%s is %q, with the default %q", command.Name(), name, flag.Usage, flag.DefValue)
			}
			if strings.HasSuffix(name, "namespace") && flag.Value.Set("../x") == nil {
				t.Errorf("%s --%s takes what is no namespace", command.Name(), name)
			}
		}
		needsInstallation := slices.Contains(older, command.Name()) || flags.Lookup("argo-namespace") != nil
		if needsInstallation && flags.Lookup("oarlock-namespace") == nil {
			t.Errorf("%s has no --oarlock-namespace", command.Name())
		}
	}
}
