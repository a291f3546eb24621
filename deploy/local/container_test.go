//go:build linux

package local_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local"
)

func TestNodeReportsHowAContainerEnded(t *testing.T) {
	for name, test := range map[string]struct {
		container       string
		code            int32
		reason, message string
	}{
		"success":      {`command: ["true"]`, 0, "Completed", ""},
		"failure":      {`command: [sh, -c], args: ["echo noise; exit 3"]`, 3, "Error", ""},
		"no program":   {`command: [nonesuch]`, 128, "StartError", `exec: "nonesuch": executable file not found in $PATH`},
		"not runnable": {`command: [/etc/passwd]`, 128, "StartError", `exec: "/etc/passwd": permission denied`},
		"no command":   {`args: [hello]`, 128, "StartError", "the container has no command, and the local node pulls no image to take one from: set `command`"},
		"message":      {`command: [sh, -c, "printf 'a\\377' >/dev/termination-log"]`, 0, "Completed", "a\uFFFD"},
		"long message": {`command: [sh, -c, "printf 'x%04096d' 0 >/var/end"], terminationMessagePath: /var/end`, 0, "Completed", strings.Repeat("0", 4096)},
		"log as message": {
			`command: [sh, -c, "echo early; yes | head -n 80; exit 1"], terminationMessagePolicy: FallbackToLogsOnError`,
			1, "Error", strings.Repeat("y\n", 80),
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := shared(t)
			f.create("p", "containers: [{name: main, "+test.container+"}]")
			pod := f.finished("p")
			end := mainEnd(pod)
			equal(t, "success", pod.Status.Phase == corev1.PodSucceeded, test.code == 0)
			equal(t, "exit code", end.ExitCode, test.code)
			equal(t, "reason", end.Reason, test.reason)
			equal(t, "message", end.Message, test.message)
			equal(t, "node", pod.Spec.NodeName, local.NodeName)
			equal(t, "readiness", conditionOf(pod, corev1.PodReady).Status, corev1.ConditionFalse)
			if end.StartedAt.Before(pod.Status.StartTime) || end.FinishedAt.Before(&end.StartedAt) {
				t.Errorf("times are out of order: %s", &pod.Status)
			}
		})
	}
}

func TestNodeSharesOutTerminationMessages(t *testing.T) {
	f := shared(t)
	f.run("p", `{initContainers: [{name: a, command: ["true"]}, {name: b, command: ["true"]}, {name: c, command: ["true"]}],
		containers: [{name: main, command: [sh, -c, "printf 'x%04095d' 0 >/dev/termination-log"]}]}`)
	equal(t, "message", mainEnd(f.finished("p")).Message, "x"+strings.Repeat("0", 3071))
}

func TestNodeKeepsWritesFromTheHost(t *testing.T) {
	f := shared(t)
	paths := []string{"/" + f.namespace, "/tmp/" + f.namespace, "/usr/" + f.namespace, "/var/lib/" + f.namespace, "/usr/local/bin/" + f.namespace}
	list := strings.Join(paths, " ")
	equal(t, "output", f.run("writer", shell(`ls -A /tmp; touch `+list+`; id -u; echo $$$$; cat /proc/1/comm; echo out >/dev/stderr
		if (echo 1 >/proc/sys/fs/leases-enable) 2>/dev/null || mount -t tmpfs none /mnt 2>/dev/null; then echo privileged; fi`)), "0\n1\nsh\nout\n")
	equal(t, "files in the next pod", f.run("reader", shell("ls "+list+" 2>/dev/null || true")), "")
	for _, path := range paths {
		if os.Remove(path) == nil {
			t.Errorf("%s reached the host", path)
		}
	}
}

func TestNodeHonoursSecurityContext(t *testing.T) {
	f := shared(t)
	got := f.run("p", `{securityContext: {runAsUser: 1234, fsGroup: 77}, volumes: [{name: v}], containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}],
		securityContext: {readOnlyRootFilesystem: true}, command: [sh, -ec, "id -u >/dev/stdout; touch /v/a; touch /tmp/a 2>&1 || true"]}]}`)
	contains(t, got, "Read-only file system")
	if os.Geteuid() == 0 {
		contains(t, got, "1234\n")
	}
}

func TestNodeProvidesTheHelper(t *testing.T) {
	needPrograms(t, "oarlock-exec")
	f := shared(t)
	f.run("helper", `{volumes: [{name: v, image: {reference: `+local.HelperImage+`}}], containers: [{name: main,
		volumeMounts: [{name: v, mountPath: /all}, {name: v, mountPath: /part, subPath: usr/local/bin}],
		command: [sh, -ec, "for p in /usr/local/bin /all/usr/local/bin /part; do test -x $p/oarlock-exec; test -s $p/oarlock-exec; done"]}]}`)
}

func TestNodeProvidesPython(t *testing.T) {
	// Another user cannot run one that is in somebody's home.
	if _, err := exec.LookPath("/usr/bin/python3"); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("/usr/bin/python3 is missing")
	}
	f := shared(t)
	equal(t, "output", f.run("python", `containers: [{name: main, command: [python, -c, "print(6*7)"]}]`), "42\n")
	equal(t, "output", f.run("other-user", `containers: [{name: main, securityContext: {runAsUser: 8737}, command: [python, -c, "print(6*7)"]}]`), "42\n")
}

func TestNodeSetsTheEnvironment(t *testing.T) {
	f := shared(t)
	f.ok(f.CoreV1().ConfigMaps(f.namespace).Create(t.Context(), parse[corev1.ConfigMap](t, `{metadata: {name: c}, data: {A: from-map}}`), metav1.CreateOptions{}))
	f.create("p", `{hostname: box, hostAliases: [{ip: 10.1.2.3, hostnames: [db]}], containers: [{name: main, workingDir: /new/place,
		resources: {limits: {memory: 1500Ki}},
		envFrom: [{prefix: MAP_, configMapRef: {name: c}}, {secretRef: {name: absent, optional: true}}],
		env: [
			{name: B, value: "$(MAP_A) $(C) $$(MAP_A)"},
			{name: C, valueFrom: {secretKeyRef: {name: late, key: k}}},
			{name: D, valueFrom: {fieldRef: {fieldPath: "metadata.labels['pod']"}}},
			{name: E, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}},
			{name: F, valueFrom: {configMapKeyRef: {name: c, key: absent, optional: true}}},
			{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}],
		command: [sh, -ec, 'echo "$B|$0|$D|$E|${F-unset}|$PWD|$HOSTNAME|$IP"; uname -n; grep db /etc/hosts', "$(C)"]}]}`)
	pod := f.await("p", "to miss its secret", func(pod *corev1.Pod) bool { return strings.Contains(pod.Status.String(), "CreateContainerConfigError") })
	equal(t, "message", pod.Status.ContainerStatuses[0].State.Waiting.Message, `secret "late" not found`)
	equal(t, "the container of the Event", f.warned("p", "Failed", `Error: secret "late" not found`).InvolvedObject.FieldPath, "spec.containers{main}")
	f.ok(f.CoreV1().Secrets(f.namespace).Create(t.Context(), parse[corev1.Secret](t, `{metadata: {name: late}, stringData: {k: hush}}`), metav1.CreateOptions{}))
	equal(t, "output", f.succeeded("p"), "from-map $(C) $(MAP_A)|hush|p|2|unset|/new/place|box|"+pod.Status.PodIP+"\nbox\n10.1.2.3\tdb\n")
}

func TestNodeRefreshesDownwardAPIVolumes(t *testing.T) {
	f := shared(t)
	f.create("p", `{volumes: [{name: v, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: "metadata.annotations['a']"}}]}}],
		containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}], command: [sh, -ec, "until [ -s /v/a ]; do sleep 0.05; done; cat /v/a"]}]}`)
	f.await("p", "to run", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	f.ok(f.CoreV1().Pods(f.namespace).Patch(t.Context(), "p", "application/merge-patch+json", []byte(`{"metadata":{"annotations":{"a":"new\n"}}}`), metav1.PatchOptions{}))
	equal(t, "output", f.succeeded("p"), "new\n")
}

func TestNodeMountsVolumes(t *testing.T) {
	f := shared(t)
	host := t.TempDir()
	f.ok(f.CoreV1().ConfigMaps(f.namespace).Create(t.Context(), parse[corev1.ConfigMap](t, `{metadata: {name: c}, data: {a: one, b: two}}`), metav1.CreateOptions{}))
	f.ok(f.CoreV1().Secrets(f.namespace).Create(t.Context(), parse[corev1.Secret](t, `{metadata: {name: s}, stringData: {k: hush}}`), metav1.CreateOptions{}))
	got := f.run("p", fmt.Sprintf(`{
		volumes: [
			{name: empty, emptyDir: {}}, {name: unused, nfs: {server: nowhere, path: /}},
			{name: host, hostPath: {path: %q, type: FileOrCreate}},
			{name: map, configMap: {name: c}},
			{name: secret, secret: {secretName: s, defaultMode: 0400, items: [{key: k, path: deep/k}]}},
			{name: fields, downwardAPI: {items: [{path: labels, mode: 0755, fieldRef: {fieldPath: metadata.labels}}]}}],
		initContainers: [{name: init, volumeMounts: [{name: empty, mountPath: /v, subPath: sub}], command: [sh, -ec, "printf passed >/v/f"]}],
		containers: [{name: main, volumeMounts: [
			{name: map, mountPath: /usr/share/v/map}, {name: empty, mountPath: /usr/share/v}, {name: empty, mountPath: /ro, readOnly: true},
			{name: map, mountPath: /etc/b, subPath: b}, {name: host, mountPath: /host},
			{name: secret, mountPath: /var/run/s}, {name: fields, mountPath: /fields}],
			command: [sh, -ec, 'cd /usr/share/v; for f in sub/f map/a /etc/b /run/s/deep/k /fields/labels; do echo "$(cat $f) $(stat -c %%a $f)"; done;
				echo reached >>/host; for f in /ro/x map/x; do touch $f 2>/dev/null || echo refused; done']}]}`, filepath.Join(host, "f")))
	equal(t, "output", got, "passed 644\none 644\ntwo 644\nhush 400\npod=\"p\" 755\nrefused\nrefused\n")
	text, err := os.ReadFile(filepath.Join(host, "f"))
	must(t, err)
	equal(t, "the host's file", string(text), "reached\n")
}

func TestNodeSaysOnlyInAnEventWhyAVolumeIsMissing(t *testing.T) {
	f := shared(t)
	f.ok(f.CoreV1().ConfigMaps(f.namespace).Create(t.Context(), parse[corev1.ConfigMap](t, `{metadata: {name: empty}}`), metav1.CreateOptions{}))
	f.ok(f.CoreV1().Secrets(f.namespace).Create(t.Context(), parse[corev1.Secret](t, `{metadata: {name: empty}}`), metav1.CreateOptions{}))
	const mount = `containers: [{name: main, command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}]`
	const setUp, items = `MountVolume.SetUp failed for volume "v" : `, `items: [{key: k, path: k}]`
	tests := map[string]struct{ spec, want string }{
		"map":        {`volumes: [{name: v, configMap: {name: absent}}]`, setUp + `configmap "absent" not found`},
		"secret":     {`volumes: [{name: v, secret: {secretName: absent}}]`, setUp + `secret "absent" not found`},
		"map-key":    {`volumes: [{name: v, configMap: {name: empty, ` + items + `}}]`, setUp + "configmap references non-existent config key: k"},
		"secret-key": {`volumes: [{name: v, secret: {secretName: empty, ` + items + `}}]`, setUp + "references non-existent secret key: k"},
		"host":       {`volumes: [{name: v, hostPath: {path: /no/such, type: Directory}}]`, setUp + "hostPath type check failed: /no/such is not a directory"},
		"nfs":        {`volumes: [{name: v, nfs: {server: nowhere, path: /}}]`, setUp + "the local node does not support this kind of volume"},
		"claim": {`nodeName: ` + local.NodeName + `, volumes: [{name: v, persistentVolumeClaim: {claimName: absent}}]`,
			"Unable to attach or mount volumes: unmounted volumes=[v], unattached volumes=[], failed to process volumes=[v]: error processing PVC " +
				f.namespace + `/absent: failed to fetch PVC from API server: persistentvolumeclaims "absent" not found`},
	}
	for name, test := range tests {
		f.create(name, "{"+mount+","+test.spec+"}")
	}
	for name, test := range tests {
		event := f.warned(name, "FailedMount", test.want)
		pod := f.await(name, "to have a status", func(pod *corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 })
		equal(t, name+"'s state", *pod.Status.ContainerStatuses[0].State.Waiting, corev1.ContainerStateWaiting{Reason: "ContainerCreating"})
		equal(t, name+"'s sandbox", conditionOf(pod, corev1.PodReadyToStartContainers).Status, corev1.ConditionFalse)
		equal(t, "the Event's pod", event.InvolvedObject.UID, pod.UID)
		equal(t, "the Event's source", event.Source, corev1.EventSource{Component: "kubelet", Host: local.NodeName})
	}
	f.eventually("the Event to be repeated", func() bool { return f.warned("secret", "FailedMount", tests["secret"].want).Count > 1 })
	f.ok(f.CoreV1().Secrets(f.namespace).Create(t.Context(), parse[corev1.Secret](t, `{metadata: {name: absent}}`), metav1.CreateOptions{}))
	f.succeeded("secret")
	for name := range tests {
		must(t, f.CoreV1().Pods(f.namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
		f.gone(name)
	}
}

func TestNodeRefusesASubPathThatLeavesItsVolume(t *testing.T) {
	f := shared(t)
	f.create("link", `{volumes: [{name: v}], initContainers: [{name: init, command: [ln, -s, /etc, /v/out], volumeMounts: [{name: v, mountPath: /v}]}],
		containers: [{name: main, command: ["true"], volumeMounts: [{name: v, mountPath: /v, subPath: out}]}]}`)
	f.await("link", "to say why it waits", func(pod *corev1.Pod) bool { return strings.Contains(pod.Status.String(), "path escapes") })
	must(t, f.CoreV1().Pods(f.namespace).Delete(t.Context(), "link", metav1.DeleteOptions{}))
	f.gone("link")
}

func TestNodeProvisionsClaims(t *testing.T) {
	f := shared(t)
	spec := func(script string) string {
		return fmt.Sprintf(`{volumes: [{name: v, persistentVolumeClaim: {claimName: c}}],
			containers: [{name: main, command: [sh, -ec, %q], volumeMounts: [{name: v, mountPath: /mnt/v}]}]}`, script)
	}
	f.create("writer", spec("echo kept >/mnt/v/f"))
	f.await("writer", "to miss its claim", func(pod *corev1.Pod) bool {
		return strings.Contains(conditionOf(pod, corev1.PodScheduled).Message, `persistentvolumeclaim "c" not found`)
	})
	claims := f.CoreV1().PersistentVolumeClaims(f.namespace)
	claim, err := claims.Create(t.Context(), parse[corev1.PersistentVolumeClaim](t,
		`{metadata: {name: c}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`), metav1.CreateOptions{})
	must(t, err)
	f.succeeded("writer")
	equal(t, "output", f.run("reader", spec("cat /mnt/v/f")), "kept\n")

	dir := filepath.Join(f.cluster.Dir(), "state/node/claims", string(claim.UID))
	f.ok(os.Stat(dir))
	must(t, claims.Delete(t.Context(), "c", metav1.DeleteOptions{}))
	f.eventually("the claim's folder to go", func() bool { _, err := os.Stat(dir); return os.IsNotExist(err) })
}

func TestNodeConnectsPods(t *testing.T) {
	f := shared(t)
	// Both listen on one port.
	f.create("a", withTool(t, "serve", "echo from a >/tmp/f; exec /tool", "readinessProbe: {httpGet: {port: web, path: /f}, periodSeconds: 1}, ports: [{name: web, containerPort: 80}]"))
	f.create("b", withTool(t, "serve", "echo from b >/tmp/f; exec /tool", "readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}"))
	a, b := f.await("a", "to be ready", isReady), f.await("b", "to be ready", isReady)
	script := fmt.Sprintf("/tool http://%s/f; /tool http://%s/f", a.Status.PodIP, b.Status.PodIP)
	equal(t, "output", f.run("client", withTool(t, "get", script, "")), "from a\nfrom b\n")
	if _, err := net.InterfaceByName("pods"); err == nil {
		t.Error("the pods' bridge is in the host's network")
	}
}

func TestNodeLetsPodsReportResults(t *testing.T) {
	f := shared(t)
	for name, hostNetwork := range map[string]bool{"own": false, "host": true} {
		pod := newPod(t, name, withTool(t, "report", "/tool "+f.namespace, ""))
		pod.Spec.HostNetwork = hostNetwork
		f.submit(pod)
		contains(t, f.succeeded(name), fmt.Sprintf(`User "system:serviceaccount:%s:default" cannot list`, f.namespace))
	}
}

func TestNodeServesLogs(t *testing.T) {
	f := shared(t)
	host := t.TempDir()
	f.create("p", fmt.Sprintf(`{volumes: [{name: v, hostPath: {path: %q}}], containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}],
		command: [sh, -c, "echo one; until test -e /v/go; do sleep 0.1; done; echo two >&2; printf three"]}]}`, host))
	f.printed("p", "one")
	stream, err := f.CoreV1().Pods(f.namespace).GetLogs("p", &corev1.PodLogOptions{Follow: true}).Stream(t.Context())
	must(t, err)
	defer stream.Close()
	lines := bufio.NewReader(stream)
	f.ok(lines.ReadString('\n'))
	must(t, os.WriteFile(filepath.Join(host, "go"), nil, 0o644))
	rest, err := io.ReadAll(lines)
	must(t, err)
	equal(t, "what followed", string(rest), "two\nthree")

	equal(t, "tail", f.logs("p", corev1.PodLogOptions{TailLines: new(int64(2))}), "two\nthree")
	equal(t, "head", f.logs("p", corev1.PodLogOptions{LimitBytes: new(int64(5))}), "one\nt")
	equal(t, "recent", f.logs("p", corev1.PodLogOptions{SinceSeconds: new(int64(3600))}), "one\ntwo\nthree")
	equal(t, "future", f.logs("p", corev1.PodLogOptions{SinceTime: new(metav1.NewTime(time.Now().Add(time.Hour)))}), "")
	stamp, text, _ := strings.Cut(f.logs("p", corev1.PodLogOptions{Timestamps: true, TailLines: new(int64(1))}), " ")
	f.ok(time.Parse(time.RFC3339Nano, stamp))
	equal(t, "stamped text", text, "three")
}
