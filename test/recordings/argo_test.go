package recordings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"oarlock.dev/oarlock/deploy/local"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/test/internal/client"
	"oarlock.dev/oarlock/test/internal/rig"
)

// hide is a patch that gives a workflow to a controller that does not exist.
const hide = `{"metadata": {"labels": {"workflows.argoproj.io/controller-instanceid": "none"}}}`

// fatal matches the line with which Argo 3 exits over a workflow, and that workflow's name.
var fatal = regexp.MustCompile(`level=fatal .* workflow=(\S+)`)

// startArgo keeps Argo's controller running until the test ends. Its logs are among the test's artifacts.
func startArgo(t *testing.T, cluster *rig.Cluster) {
	const off = "{enabled: false}"
	settings := corev1.ConfigMap(install.ArgoConfigMap, local.Namespace).WithData(map[string]string{"metricsConfig": off, "nodeEvents": off, "workflowEvents": off})
	_, err := cluster.Kube.CoreV1().ConfigMaps(local.Namespace).Apply(t.Context(), settings, metav1.ApplyOptions{FieldManager: "test"})
	rig.Check(t, err)

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for life := 0; t.Context().Err() == nil; life++ {
			if err := runArgo(t, cluster, filepath.Join(t.ArtifactDir(), fmt.Sprintf("argo-%d.log", life))); err != nil && t.Context().Err() == nil {
				t.Errorf("Argo's controller: %v", err)
				return
			}
		}
	})
}

// runArgo runs the controller until it exits. If a workflow made it do so, that is hidden from the next one, and stays unfinished.
func runArgo(t *testing.T, cluster *rig.Cluster, logFile string) error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	command := cluster.Command(t, filepath.Join(argoFolder, "workflow-controller"), "--kubeconfig", cluster.Kubeconfig(), "--namespace", local.Namespace,
		"--executor-image", "argoexec", "--qps", "500", "--burst", "1000", "--loglevel", "warn")
	command.Env = append(command.Env, "LEADER_ELECTION_DISABLE=true", "DEFAULT_REQUEUE_TIME=1s")
	command.Stdout, command.Stderr = log, log
	exit := command.Run()

	text, err := os.ReadFile(logFile)
	if err != nil {
		return err
	}
	culprit := fatal.FindSubmatch(text)
	if culprit == nil {
		return errors.Join(exit, fmt.Errorf("it ended, and %s blames no workflow", logFile))
	}
	t.Logf("Argo's controller exited: %s", culprit[0])
	_, err = cluster.Dynamic.Resource(client.Resource("workflows")).Namespace(namespace).
		Patch(t.Context(), string(culprit[1]), types.MergePatchType, []byte(hide), metav1.PatchOptions{})
	return err
}
