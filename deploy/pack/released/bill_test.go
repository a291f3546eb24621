package released

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type component struct {
	Ref           string `json:"bom-ref"`
	Name, Version string
	Hashes        []struct{ Content string }
}

// readBill returns the bill's components, and what each depends on, by their references.
func (r release) readBill(t *testing.T) (components map[string]component, dependsOn map[string][]string) {
	var bill struct {
		Components   []component
		Dependencies []struct {
			Ref       string
			DependsOn []string
		}
	}
	must(t, json.Unmarshal(read(t, r.folder, billName()), &bill))
	components, dependsOn = map[string]component{}, map[string][]string{}
	for _, c := range bill.Components {
		components[c.Ref] = c
	}
	for _, d := range bill.Dependencies {
		dependsOn[d.Ref] = d.DependsOn
	}
	return components, dependsOn
}

func (r release) bill(t *testing.T) {
	components, dependsOn := r.readBill(t)
	for platform, names := range programs {
		for _, name := range names {
			ref, path := platform+"/"+name, r.program(platform, name)
			var listed []string
			for _, library := range dependsOn[ref] {
				listed = append(listed, components[library].Name+" "+components[library].Version)
			}
			slices.Sort(listed)
			same(t, "the modules of "+ref, listed, linkedInto(t, path))
			same(t, "the hash of "+ref, components[ref].Hashes, []struct{ Content string }{{fmt.Sprintf("%x", sha256.Sum256(read(t, path)))}})
		}
	}
}

// linkedInto returns the path and version of each module that `go version -m` finds in a program.
func linkedInto(t *testing.T, program string) []string {
	first, rest, _ := strings.Cut(run(t, "", "go", "version", "-m", program), "\n")
	modules := []string{"stdlib v" + strings.TrimPrefix(first, program+": go")}
	for line := range strings.Lines(rest) {
		switch fields := strings.Fields(line); {
		case len(fields) < 3:
		case fields[0] == "dep":
			modules = append(modules, fields[1]+" "+fields[2])
		case fields[0] == "=>":
			modules[len(modules)-1] = fields[1] + " " + fields[2]
		}
	}
	slices.Sort(modules)
	return modules
}
