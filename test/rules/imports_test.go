package rules

import (
	"fmt"
	"slices"
	"strings"
)

const module = "oarlock.dev/oarlock/"

// mayImport says which other top-level folders each one may import.
var mayImport = map[string][]string{
	"shard":      nil,
	"lease":      nil,
	"schemas":    nil,
	"telemetry":  nil,
	"internal":   {"shard"},
	"controller": {"internal", "shard", "lease", "telemetry"},
	"deploy":     {"controller", "internal", "shard", "lease", "telemetry"},
	"bench":      {"deploy", "controller", "internal", "shard"},
	"cmd":        {"bench", "deploy", "controller", "internal", "schemas", "shard", "lease", "telemetry"},
	"test":       {"deploy", "controller", "internal", "shard", "lease", "telemetry"},
}

// inReplica lists the folders that a replica is built from, and that use Kubernetes.
var inReplica = []string{"cmd/oarlock-controller", "controller", "internal/install", "internal/kubeclient"}

const (
	kubectlFolder     = "controller/internal/inpod/kubectl"
	clusterTestFolder = "controller/internal/clustertest"
	execHelperFolder  = "controller/internal/inpod/exechelper"
)

// ioHelperOnly lists the folders whose libraries would double the size of any other program.
var ioHelperOnly = []string{"controller/artifact", "controller/internal/inpod/iohelper", "controller/internal/inpod/driver", kubectlFolder}

// impure imports give a package a client, I/O, the environment or randomness.
var impure = []string{
	"os", "syscall", "net/http", "crypto/rand", "io/ioutil", "log", "golang.org/x/sys",
	"k8s.io/client-go", "go.etcd.io", "github.com/google/go-containerregistry", "go.opentelemetry.io",
}

func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func topFolder(dir string) string {
	top, _, _ := strings.Cut(dir, "/")
	return top
}

// importFault says why a file may not import a path, or "".
func importFault(f source, path string) string {
	if under(path, "github.com/argoproj", "github.com/argoproj-labs") {
		return "nothing may import Argo"
	}
	if f.test || f.dir == clusterTestFolder {
		return ""
	}
	from, fromPosition := layerOf(f.dir)
	inKubectl := under(f.dir, kubectlFolder)
	dir, ours := strings.CutPrefix(path, module)
	if !ours {
		if from.rule == pure && under(path, impure...) {
			return from.name + " is pure"
		}
		if under(path, "k8s.io/kubectl", "k8s.io/cli-runtime") && !inKubectl {
			return "only oarlock-io links kubectl"
		}
		if under(path, "k8s.io/client-go/kubernetes") && under(f.dir, inReplica...) && !inKubectl {
			return "a replica uses internal/kubeclient, as the clientset would add a third to its size"
		}
		return ""
	}
	top := topFolder(f.dir)
	to, toPosition := layerOf(dir)
	switch {
	case f.dir == "internal/clientedit" && dir == "controller/api":
		// It edits workflows for both the controller's folder and the tests, and is not to be exported.
	case top != topFolder(dir) && !slices.Contains(mayImport[top], topFolder(dir)):
		return fmt.Sprintf("%s may not import %s", top, topFolder(dir))
	case under(dir, ioHelperOnly...) && !under(f.dir, ioHelperOnly...) && f.dir != "cmd/oarlock-io":
		return "only oarlock-io links kubectl and the storage libraries"
	case under(dir, execHelperFolder) && !under(f.dir, "controller/internal/inpod", "controller/executor"):
		return "a replica links none of the code that runs in pods"
	case dir == clusterTestFolder:
		return "only tests start a cluster"
	case strings.HasPrefix(to.name, "engine/") && !under(from.name, "engine"):
		return "the engine is used through package engine"
	case from.rule == pure && to.rule != pure:
		return from.name + " is pure"
	case fromPosition >= 0 && toPosition > fromPosition:
		return fmt.Sprintf("%s comes before %s", from.name, to.name)
	}
	return ""
}

// helperFaults follows what the helper inside pods imports: it must stay tiny.
func helperFaults(files []source) (faults []string) {
	reached := []string{"cmd/oarlock-exec"}
	for i := 0; i < len(reached); i++ {
		for _, f := range files {
			if f.dir != reached[i] || f.test {
				continue
			}
			for _, imported := range f.imports() {
				dir, ours := strings.CutPrefix(imported.path, module)
				switch {
				case ours && !slices.Contains(reached, dir):
					reached = append(reached, dir)
				case !ours && strings.Contains(topFolder(dir), ".") && !under(dir, "golang.org/x/sys"):
					faults = append(faults, fmt.Sprintf("%s imports %s: oarlock-exec uses only the standard library and x/sys", f.path, dir))
				}
			}
		}
	}
	return faults
}
