package filter

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// headerTimeout keeps an idle client from holding a connection open.
const headerTimeout = 10 * time.Second

// Options configure a filter. Package controller exports this type, so its fields keep their names.
type Options struct {
	// REST is the access of Argo's service account. The controller is told to take its token from the same place.
	REST *rest.Config
	// Namespace and Pod name the pod that the filter is in.
	Namespace, Pod string
	// InstanceID is that of Argo's ConfigMap.
	InstanceID string
	// Kubeconfig is the file to write for the controller. The filter keeps its certificate in the same folder.
	Kubeconfig string
	// Address is on loopback, and is the same each time that the filter starts. ProbeAddress serves /healthz.
	Address, ProbeAddress string
	// Check only finds out whether the pod's account has the permissions that the filter needs.
	Check bool
	Log   *slog.Logger
}

// Run serves Argo's controller until ctx ends.
func Run(ctx context.Context, o Options) error {
	kube, err := store.NewCommandKube(o.REST)
	if err != nil {
		return err
	}
	own := &ownPod{
		kube: kube, namespace: o.Namespace, name: o.Pod, instanceID: o.InstanceID, ref: install.SplitOf(o.Namespace, o.InstanceID), log: o.Log,
	}
	if o.Check {
		return own.check(ctx)
	}
	proxy, err := newProxy(o.REST, o.Log)
	if err != nil {
		return err
	}
	listener, err := o.listen()
	if err != nil {
		return err
	}
	probes := http.NewServeMux()
	probes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	errorLog := slog.NewLogLogger(o.Log.Handler(), slog.LevelDebug)
	api := &http.Server{Handler: proxy, ReadHeaderTimeout: headerTimeout, ErrorLog: errorLog}
	health := &http.Server{Addr: o.ProbeAddress, Handler: probes, ReadHeaderTimeout: headerTimeout, ErrorLog: errorLog}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return api.Serve(listener) })
	group.Go(health.ListenAndServe)
	group.Go(func() error {
		own.follow(ctx, proxy)
		<-ctx.Done()
		return errors.Join(api.Close(), health.Close())
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// listen opens the filter's port, and writes the kubeconfig that leads to it. A client sends its token only over TLS.
// The certificate is kept, since the controller goes on trusting it when only the filter restarts.
func (o Options) listen() (net.Listener, error) {
	host, _, err := net.SplitHostPort(o.Address)
	if err != nil {
		return nil, err
	}
	certificate, key, err := cert.GenerateSelfSignedCertKeyWithFixtures(host, nil, nil, filepath.Dir(o.Kubeconfig))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, err
	}
	access := &rest.Config{Host: "https://" + o.Address, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
	if o.REST.BearerTokenFile == "" {
		access.BearerToken = o.REST.BearerToken
	}
	kubeconfig := kubeclient.Kubeconfig("filter", o.Namespace, access)
	kubeconfig.AuthInfos["filter"].TokenFile = o.REST.BearerTokenFile
	text, err := clientcmd.Write(kubeconfig)
	if err != nil {
		return nil, err
	}
	// The controller runs as another user.
	if err := os.WriteFile(o.Kubeconfig, text, 0o644); err != nil { //nolint:gosec // In a pod it names the token, and does not hold it.
		return nil, err
	}
	return tls.Listen("tcp", o.Address, &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}})
}
