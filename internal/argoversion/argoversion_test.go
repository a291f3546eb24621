package argoversion

import "testing"

func TestTheDefaultHasTheZeroRules(t *testing.T) {
	for _, version := range []string{"", Default, "v4.1.2"} {
		if rules, err := Parse(version); err != nil || rules != (Rules{}) {
			t.Errorf("Parse(%q) = %+v, %v", version, rules, err)
		}
	}
}

func TestAPatchNumberCounts(t *testing.T) {
	for version, want := range map[string]bool{
		"3.4": true, "3.6": true, "v3.7.10": true, "4.0.1": true,
		"3.7": false, "3.7.11": false, "4.0": false, "4.0.2": false, "4.1.0": false,
	} {
		if rules, err := Parse(version); err != nil || rules.SkippedOutputStaysText != want {
			t.Errorf("Parse(%q) = %+v, %v; want SkippedOutputStaysText to be %t", version, rules, err, want)
		}
	}
}

func TestAFewPatchesGiveEmptyText(t *testing.T) {
	for version, want := range map[string]bool{
		"3.7.13": true, "3.7.15": true, "4.0.4": true, "4.0.6": true,
		"3.6": false, "3.7.12": false, "3.7.16": false, "4.0.3": false, "4.0.7": false, "4.1": false,
	} {
		if rules, err := Parse(version); err != nil || rules.SkippedOutputIsEmpty != want {
			t.Errorf("Parse(%q) = %+v, %v; want SkippedOutputIsEmpty to be %t", version, rules, err, want)
		}
	}
}

func TestOtherVersionsAreRefused(t *testing.T) {
	for _, version := range []string{"3", "3.3", "3.8", "4.2", "3.60", "latest", "3.6.", "3.6.1.2", " 3.6", "3.6\n"} {
		if _, err := Parse(version); err == nil {
			t.Errorf("Parse(%q) gave no error", version)
		}
	}
}
