package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func only(name, value string) func(string) string {
	return func(asked string) string { return map[string]string{name: value}[asked] }
}

func TestAVariableIsNamedWhereverItHasNoEffect(t *testing.T) {
	for _, group := range variables {
		for _, name := range group.names {
			data := map[string]string{"executor": "env: [{name: " + name + ", value: x}, {name: OWN, value: x}]"}
			_, inConfigMap, err := Parse(data, Settings{})
			if err != nil {
				t.Fatal(err)
			}
			for at, warnings := range map[place][]string{inReplica: VariableWarnings(only(name, "x")), inHelper: inConfigMap} {
				named := len(warnings) == 1 && strings.Contains(warnings[0], name+" is ignored: ")
				if read := group.readIn == at || group.alsoIn == at; read && len(warnings) > 0 || !read && !named {
					t.Errorf("%s in place %d gives %q", name, at, warnings)
				}
			}
		}
	}
}

func TestTheVariablesOfAReplicaAreThoseThatItReads(t *testing.T) {
	// The command reads these itself, and its tests cover them.
	read := []string{"ARGO_PPROF", "LEADER_ELECTION_IDENTITY", "POD_NAMES", "TRANSIENT_ERROR_PATTERN", "WORKFLOW_USER_OVERRIDE_ALLOWLIST"}
	note := func(name string) string {
		read = append(read, name)
		return ""
	}
	_, _ = ReadUpkeep(note)
	_, _ = ReadSwitches(note)
	var listed []string
	for _, group := range variables {
		if group.readIn == inReplica {
			listed = append(listed, group.names...)
		}
	}
	slices.Sort(read)
	if slices.Sort(listed); !slices.Equal(read, listed) {
		t.Errorf("a replica reads %q, and the table lists %q", read, listed)
	}
}

func TestTheManualListsEachVariableOnTheRightSide(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "## Argo's variables")
	honoured, ignored, _ := strings.Cut(section, "| Ignored")
	for _, group := range variables {
		side := ignored
		if group.readIn != 0 {
			side = honoured
		}
		for _, name := range group.names {
			if !regexp.MustCompile("(?m)^\\|[^|]*`" + name + "`").MatchString(side) {
				t.Errorf("%s is missing from its table", name)
			}
		}
	}
}

func TestSwitches(t *testing.T) {
	for setting, want := range map[string]Switches{
		"DISABLE_MAX_RECURSION=true":                       {AnyDepth: true},
		"DISABLE_MAX_RECURSION=false":                      {},
		"ARGO_REMOVE_PVC_PROTECTION_FINALIZER=false":       {KeepPVCProtection: true},
		"ARGO_ARTIFACT_GC_ENABLED=false":                   {KeepArtifacts: true},
		"ARGO_ARTIFACT_GC_ENABLED=1":                       {},
		"WF_DEL_PROPAGATION_POLICY=Orphan":                 {DeletePropagation: "Orphan"},
		"RETRY_HOST_NAME_LABEL_KEY=example.com/host":       {RetryNodeLabel: "example.com/host"},
		"RETRY_HOST_NAME_LABEL_KEY=kubernetes.io/hostname": {},
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got, err := ReadSwitches(only(name, value)); err != nil || got != want {
			t.Errorf("%s gives %+v, %v", setting, got, err)
		}
	}
	for _, name := range []string{"WF_DEL_PROPAGATION_POLICY", "RETRY_HOST_NAME_LABEL_KEY"} {
		if _, err := ReadSwitches(only(name, "no good")); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("a bad %s gives %v", name, err)
		}
	}
}

func TestAnEmptyHostLabelTurnsAntiAffinityOff(t *testing.T) {
	for _, c := range []struct {
		value     string
		set, want bool
	}{{"", true, true}, {"", false, false}, {"example.com/host", true, false}} {
		var s Switches
		if s.ReadEmpty(func(string) (string, bool) { return c.value, c.set }); s.RetryOnAnyNode != c.want {
			t.Errorf("%+v gave %t", c, s.RetryOnAnyNode)
		}
	}
}
