package rules

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// A rule says what a package may do besides computing.
type rule int

const (
	// A pure package has no I/O, clock, randomness or goroutine, and imports only pure packages of ours.
	pure rule = iota
	// A sequential package starts no goroutine, so that a simulation can replay it.
	sequential
	// An unrestricted package may do all of that.
	unrestricted
)

// A layer is one package under controller/internal, or, with a leading slash, elsewhere in the module.
type layer struct {
	name string
	rule rule
}

// layers lists every package under controller/internal in import order: each may import only those before it.
var layers = []layer{
	// The objects, and what a workflow says.
	{"/internal/argoversion", pure},
	{"/internal/split", pure},
	{"parse/intern", pure},
	{"parse/jsonsize", pure},
	{"parse/jsonwalk", pure},
	{"parse/quantity", pure},
	{"parse/timezone", pure},
	{"parse/yamltext", pure},
	{"statustext", pure},
	{"times", pure},
	{"/controller/api/storage", pure},
	{"/controller/api", pure},
	{"/internal/clientedit", pure},
	{"/internal/variables", pure},
	{"inpod/wire", pure},
	{"inpod/job", pure},
	{"language/spec", pure},
	{"config", pure},
	{"locks/permit", pure},
	{"locks/waitfor", pure},
	{"language/expr", pure},
	{"cron/schedule", pure},
	{"language/plan", pure},
	{"pod", pure},

	// The decisions.
	{"engine/flow", pure},
	{"engine/values", pure},
	{"engine/graph", pure},
	{"engine/estimate", pure},
	{"engine/calls", pure},
	{"engine/need", pure},
	{"engine/status", pure},
	{"engine/interrupt", pure},
	{"engine/limit", pure},
	{"engine/vars", pure},
	{"engine/retry", pure},
	{"engine/resume", pure},
	{"engine/finish", pure},
	{"engine/permits", pure},
	{"engine/repository", pure},
	{"engine/resources", pure},
	{"engine/samples", pure},
	{"engine/podbuild", pure},
	{"engine/podresult", pure},
	{"engine/walk", pure},
	{"engine", pure},
	{"stages", pure},
	{"lastlines", pure},
	{"reconciler/fence", pure},
	{"migrate/marks", pure},

	// What runs in pods.
	{"inpod/exechelper", unrestricted},
	{"inpod/driver", unrestricted},
	{"inpod/kubectl/english", unrestricted},
	{"inpod/kubectl", unrestricted},
	{"inpod/iohelper", unrestricted},

	// The ways to Kubernetes, etcd, registries and databases.
	{"pod/image", unrestricted},
	{"observe/metrics", unrestricted},
	{"observe/tracing", unrestricted},
	{"store", sequential},
	{"replica/watchdog", unrestricted},
	{"locks/ratelimit", sequential},
	{"locks", sequential},
	{"locks/limits", sequential},
	{"persistence/database", unrestricted},
	{"persistence/archive", unrestricted},
	{"persistence/memo", unrestricted},
	{"locks/sqlstore", unrestricted},

	// The reconcilers.
	{"reconciler/history", sequential},
	{"reconciler/refusal", sequential},
	{"reconciler/facts", sequential},
	{"reconciler/observe", sequential},
	{"migrate/lockuse", sequential},
	{"migrate/takeover", sequential},
	{"reconciler", sequential},
	{"cron", sequential},
	{"cleanup/ttl", sequential},
	{"cleanup/artifactgc", sequential},

	// The process that they run in.
	{"replica/backpressure", unrestricted},
	{"replica/queue", unrestricted},
	{"replica/informer", unrestricted},
	{"migrate/argowatch", unrestricted},
	{"replica/events", unrestricted},
	{"replica/diagnostics", unrestricted},
	{"replica/supervisor", unrestricted},
	{"replica/settings", unrestricted},
	{"replica/databases", unrestricted},
	{"replica/baselines", unrestricted},
	{"cleanup", unrestricted},
	{"replica/host", unrestricted},
	{"replica", unrestricted},

	// What decides workflows with no cluster.
	{"offline/runner", sequential},
	{"offline/testspec", pure},
	{"offline/podmatch", pure},
	{"offline/catalog", sequential},
	{"offline/testrun", sequential},
	{"offline/records", sequential},
	{"offline/replay", sequential},

	// The back end of the command line, and a helper for tests.
	{"inspect/lookup", unrestricted},
	{"inspect/locklist", unrestricted},
	{"inspect/schedules", unrestricted},
	{"inspect/explain", unrestricted},
	{"migrate/handback", unrestricted},
	{"migrate/mover", unrestricted},
	{"migrate/filter", unrestricted},
	{"language/schema", unrestricted},
	{"clustertest", unrestricted},
}

const controllerInternal = "controller/internal"

func (l layer) dir() string {
	if dir, elsewhere := strings.CutPrefix(l.name, "/"); elsewhere {
		return dir
	}
	return path.Join(controllerInternal, l.name)
}

// layerOf returns the layer in a folder and its position. A folder that is no layer is unrestricted, at -1.
func layerOf(dir string) (layer, int) {
	if i := slices.IndexFunc(layers, func(l layer) bool { return l.dir() == dir }); i >= 0 {
		return layers[i], i
	}
	return layer{"/" + dir, unrestricted}, -1
}

// layoutFaults finds the packages that have no place among the layers, and those that share a name.
func layoutFaults(files []source) (faults []string) {
	names := map[string]string{}
	for _, f := range files {
		if !f.test && f.syntax.Name.Name != "main" {
			names[f.dir] = f.syntax.Name.Name
		}
	}
	firstWithName := map[string]string{}
	for _, dir := range slices.Sorted(maps.Keys(names)) {
		if _, position := layerOf(dir); position < 0 && under(dir, controllerInternal) {
			faults = append(faults, dir+" is not among the layers")
		}
		if other, taken := firstWithName[names[dir]]; taken {
			faults = append(faults, fmt.Sprintf("%s and %s are both called %s", other, dir, names[dir]))
		}
		firstWithName[names[dir]] = dir
	}
	return faults
}
