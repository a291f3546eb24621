package adoption

import (
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"oarlock.dev/oarlock/test/internal/rig"
)

var (
	cluster   *rig.Cluster
	argoChart = flag.String("argo-chart", "", "the folder of Argo's Helm chart")
	argoTag   = flag.String("argo-tag", "", "the tag of Argo's images")
	argoCRDs  = flag.String("argo-crds", "", "a folder with Argo's CRDs, for a chart that would download them")
	bucket    = flag.String("bucket", "", "the folder of the S3 bucket")
)

const (
	image          = "example.com/oarlock:first"
	argoDeployment = "deployment/argo-workflows-workflow-controller"
	argoPods       = "app.kubernetes.io/component=workflow-controller"
	replicaPods    = "app.kubernetes.io/name=oarlock-controller"
)

func TestMain(m *testing.M) {
	kubeconfig := os.Getenv("OARLOCK_TEST_BARE_KUBECONFIG")
	if kubeconfig == "" {
		m.Run()
		return
	}
	os.Setenv("OARLOCK_TEST_KUBECONFIG", kubeconfig)
	rig.Main(m, &cluster)
}

// helmArgo returns the arguments that install or upgrade Argo. Its hook would download the CRDs.
func helmArgo(more ...string) []string {
	return append([]string{
		"upgrade", "--install", "argo-workflows", *argoChart, "-n", "argo", "--create-namespace", "--no-hooks", "--set", "images.tag=" + *argoTag,
	}, more...)
}

func upgradeArgo(t *testing.T, more ...string) {
	t.Helper()
	cluster.Run(t, "helm", helmArgo(more...)...)
	cluster.Run(t, "kubectl", "-n", "argo", "rollout", "status", argoDeployment, "--timeout", "3m")
}

func installArgo(t *testing.T) {
	if *argoCRDs != "" {
		files, err := filepath.Glob(filepath.Join(*argoCRDs, "argoproj.io_*.yaml"))
		rig.Check(t, err)
		cluster.Run(t, "kubectl", "apply", "--server-side", "-f", strings.Join(files, ","))
	}
	upgradeArgo(t)
}

// upgradeOarlock installs or upgrades the chart with a file of values, and waits for the rollout.
func upgradeOarlock(t *testing.T, values string, more ...string) {
	t.Helper()
	cluster.Run(t, "helm", append([]string{
		"upgrade", "--install", "oarlock", rig.InRepository("deploy/chart"), "-n", "oarlock", "--create-namespace", "--wait", "--timeout", "4m",
		"--set", "image=" + image, "--values", values,
		// The node has two cores to share out.
		"--set", "resources.requests.cpu=50m",
	}, more...)...)
}

// save writes what doctor prints to a file, and returns its name.
func save(t *testing.T, args ...string) string {
	t.Helper()
	text, err := cluster.Command(t, rig.InRepository("bin/oarlock"), append([]string{"doctor"}, args...)...).Output()
	rig.Check(t, err)
	file := filepath.Join(t.TempDir(), "values.yaml")
	rig.Check(t, os.WriteFile(file, text, 0o600))
	return file
}

// oarlock runs a command, and logs what it printed and how long it took.
func oarlock(t *testing.T, args ...string) string {
	t.Helper()
	start := time.Now()
	output := cluster.Oarlock(t, args...)
	t.Logf("oarlock %s (%s):\n%s", strings.Join(args, " "), time.Since(start).Round(100*time.Millisecond), output)
	return output
}

// awaitShards waits until `oarlock shards` says something.
func awaitShards(t *testing.T, words string) {
	t.Helper()
	var said string
	for start := time.Now(); time.Since(start) < 3*time.Minute; time.Sleep(300 * time.Millisecond) {
		if said = cluster.Oarlock(t, "shards"); strings.Contains(said, words) {
			return
		}
	}
	t.Fatalf("`oarlock shards` does not say %q:\n%s", words, said)
}

func livePods(t *testing.T, namespace, labels string) []corev1.Pod {
	t.Helper()
	list, err := cluster.Kube.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: labels})
	rig.Check(t, err)
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// kill sends SIGKILL to a container of each of some pods, once one is running.
func kill(t *testing.T, namespace, labels, container string) {
	t.Helper()
	rig.Await(t, container+" to run", func() (killed bool) {
		for _, p := range livePods(t, namespace, labels) {
			for _, s := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
				if s.Name == container && s.State.Running != nil {
					id := strings.TrimPrefix(s.ContainerID, "containerd://")
					killed = cluster.Command(t, "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "KILL", id).Run() == nil || killed
				}
			}
		}
		return killed
	})
	t.Logf("killed %s in namespace %s at %s", container, namespace, time.Now().Format(time.TimeOnly))
}

// served returns what Argo Server answers for a path.
func served(t *testing.T, path string) string {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig())
	rig.Check(t, err)
	server := livePods(t, "argo", "app.kubernetes.io/component=server")[0]
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+server.Status.PodIP+":2746"+path, nil)
	rig.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+config.BearerToken)
	reply, err := http.DefaultClient.Do(request)
	rig.Check(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	rig.Check(t, err)
	return string(text)
}
