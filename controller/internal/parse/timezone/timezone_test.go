package timezone

import (
	"strings"
	"testing"
)

func TestOnlyZonesAreLoaded(t *testing.T) {
	for _, name := range []string{"", "UTC", "Europe/Oslo", "Etc/GMT+5", "America/Argentina/ComodRivadavia", "America/Port-au-Prince"} {
		first, err := Load(name)
		if again, _ := Load(name); err != nil || again != first {
			t.Errorf("%q gives %v, or is read twice", name, err)
		}
	}
	for _, name := range []string{"Europe", "zone.tab", "Europe//Oslo", "./Europe/Oslo", "../UTC", "/UTC", strings.Repeat("a", 1<<20)} {
		if _, err := Load(name); err == nil || !strings.HasPrefix(err.Error(), "unknown time zone") || len(err.Error()) > 100 {
			t.Errorf("%.64q gives %.200v", name, err)
		}
	}
}
