//go:build linux

package node

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/deploy/local/internal/podlog"
)

// serveLogs serves the kubelet's /containerLogs on loopback, to the API server's certificate alone.
func (n *node) serveLogs() (port int, err error) {
	certificate, err := tls.X509KeyPair(n.Server.Cert, n.Server.Key)
	if err != nil {
		return 0, err
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(n.CA)
	listener, err := tls.Listen("tcp4", hostIP+":0", &tls.Config{
		Certificates: []tls.Certificate{certificate},
		ClientCAs:    clients,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	})
	if err != nil {
		return 0, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.containerLogs)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the local node serves only logs", http.StatusBadRequest)
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	go func() { slog.Error("The log server has stopped", "error", server.Serve(listener)) }()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (n *node) logPath(pod types.UID, container string, attempt int32) string {
	return filepath.Join(n.podDir(pod), fmt.Sprintf("%s.%d.log", container, attempt))
}

func (n *node) containerLogs(w http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	options, limit, err := parseLogQuery(query, time.Now())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	pod, err := n.pods.Pods(request.PathValue("namespace")).Get(request.PathValue("pod"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	log, err := n.findLog(pod, request.PathValue("container"), query.Has("previous"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	// The reader has gone or has had enough, and cannot be told.
	_ = log.Copy(request.Context(), &logResponse{response: w, left: limit}, options)
}

// parseLogQuery reads the query as the API server writes it, in which a flag is there only if it is true.
func parseLogQuery(query url.Values, now time.Time) (options podlog.Options, limitBytes int64, err error) {
	options.Follow, options.Timestamps, limitBytes = query.Has("follow"), query.Has("timestamps"), math.MaxInt64
	for name, values := range query {
		var number int64
		switch name {
		case "sinceTime":
			options.Since, err = time.Parse(time.RFC3339, values[0])
		case "sinceSeconds":
			number, err = strconv.ParseInt(values[0], 10, 64)
			options.Since = now.Add(-seconds(number))
		case "tailLines":
			number, err = strconv.ParseInt(values[0], 10, 64)
			options.TailLines = &number
		case "limitBytes":
			limitBytes, err = strconv.ParseInt(values[0], 10, 64)
		}
		if err != nil {
			return options, 0, fmt.Errorf("%s: %w", name, err)
		}
	}
	return options, limitBytes, nil
}

// findLog prefers what a run knows to the pod's status, which lags behind it. Pods from before a restart have no run.
func (n *node) findLog(pod *corev1.Pod, container string, previous bool) (*podlog.Log, error) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	var latest *podlog.Log
	if r := n.runOf(pod.UID); r != nil {
		r.mu.Lock()
		statuses, latest = slices.Concat(r.state.initContainers, r.state.containers), r.logs[container]
		r.mu.Unlock()
	}
	status := corev1.ContainerStatus{State: waitingState(reasonCreating, "")}
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container }); i >= 0 {
		status = statuses[i]
	}
	attempt, hasEnded := status.RestartCount, status.LastTerminationState.Terminated != nil
	switch waiting := status.State.Waiting; {
	case previous && !hasEnded:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", container, pod.Name)
	case waiting != nil && !hasEnded:
		return nil, fmt.Errorf("container %q in pod %q is waiting to start: %s", container, pod.Name, waiting.Reason)
	case previous && waiting == nil:
		attempt--
	case status.State.Running != nil && latest != nil:
		return latest, nil
	}
	return podlog.Open(n.logPath(pod.UID, container, attempt)), nil
}

func (n *node) runOf(pod types.UID) *run {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.workers[pod]; w != nil {
		return w.run.Load()
	}
	return nil
}

// A logResponse fails once it has written its limit.
type logResponse struct {
	response http.ResponseWriter
	left     int64
}

func (l *logResponse) Write(text []byte) (int, error) {
	n, err := l.response.Write(text[:min(int64(len(text)), l.left)])
	l.left -= int64(n)
	if err == nil && l.left == 0 {
		err = io.EOF
	}
	return n, err
}

func (l *logResponse) Flush() {
	_ = http.NewResponseController(l.response).Flush() // The next write reports a broken connection.
}
