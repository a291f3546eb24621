package filter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/sleep"
	"oarlock.dev/oarlock/internal/split"
)

// drainTimeout is how long the writes in flight are given when the proxy closes.
const drainTimeout = 10 * time.Second

// A proxy holds the controller's requests until it is opened, and again once it is closed. An error in their place could
// make Argo fail a step.
type proxy struct {
	server *url.URL
	// These add no credentials. A request that upgrades its connection, as pods/exec does, cannot use HTTP/2.
	plain, upgrading http.RoundTripper
	log              *slog.Logger

	// used closes at the first request, and opened once view is set.
	used, opened chan struct{}
	noteUse      func()
	view         *view
	crons        *catchUp

	mu     sync.Mutex
	closed bool
	writes sync.WaitGroup
}

func newProxy(config *rest.Config, log *slog.Logger) (_ *proxy, err error) {
	p := &proxy{log: log, used: make(chan struct{}), opened: make(chan struct{}), crons: newCatchUp(time.Now())}
	p.noteUse = sync.OnceFunc(func() { close(p.used) })
	anonymous := rest.AnonymousClientConfig(config)
	if p.server, _, err = rest.DefaultServerUrlFor(anonymous); err != nil {
		return nil, err
	}
	if p.plain, err = rest.TransportFor(anonymous); err != nil {
		return nil, err
	}
	p.upgrading, err = kubeclient.HTTP1TransportFor(anonymous)
	return p, err
}

func (p *proxy) open(v *view) {
	p.view = v
	close(p.opened)
}

// close passes no more requests on, and waits for the writes that are in flight.
func (p *proxy) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		p.writes.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
}

// admit reports whether the proxy is still open. If so, a write has been counted.
func (p *proxy) admit(write bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if write && !p.closed {
		p.writes.Add(1)
	}
	return !p.closed
}

// A target is what a request's path names.
type target struct {
	resource        store.Resource
	namespace, name string
}

// targetOf returns the zero target for anything but the resources in which Argo's controller keeps a workflow's state.
func targetOf(path string) (t target) {
	rest, found := strings.CutPrefix(path, "/apis/"+api.APIVersion+"/")
	if !found {
		rest, found = strings.CutPrefix(path, "/api/v1/")
	}
	parts := strings.Split(rest, "/")
	if len(parts) > 2 && parts[0] == "namespaces" {
		t.namespace, parts = parts[1], parts[2:]
	}
	if t.resource = store.Resource(parts[0]); !found || !slices.Contains(filtered, t.resource) {
		return target{}
	}
	t.name = strings.Join(parts[1:], "/")
	return t
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.noteUse()
	write := r.Method != http.MethodGet
	if !sleep.Until(r.Context(), p.opened) || !p.admit(write) {
		<-r.Context().Done()
		return
	}
	if write {
		defer p.writes.Done()
	}
	forward := &httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(p.server) },
		Transport: p.plain, FlushInterval: -1, ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, apierrors.NewServiceUnavailable("Oarlock's filter: "+err.Error()))
		},
	}
	if r.Header.Get("Upgrade") != "" {
		forward.Transport = p.upgrading
	}
	switch t := targetOf(r.URL.Path); {
	case t.resource == "":
	case write && t.namespace != "" && p.view.sides.Of(t.namespace).Phase == split.Oarlock:
		cause := fmt.Errorf("Oarlock has adopted namespace %s", t.namespace) //nolint:staticcheck // A name.
		refuse(w, apierrors.NewForbidden(schema.GroupResource{Resource: string(t.resource)}, t.name, cause))
		return
	case !write && t.name == "":
		edit, done, refusal := p.editorOf(r, t.resource)
		if refusal != nil {
			refuse(w, refusal)
			return
		}
		defer done()
		if edit != nil {
			askForJSON(r, p.view.sides)
			forward.ModifyResponse = func(reply *http.Response) error { return editReply(reply, isWatch(r), edit) }
		}
	}
	forward.ServeHTTP(w, r)
}

// editorOf returns what to do with each object of a list or watch, or nil for nothing. Call done when the request ends.
func (p *proxy) editorOf(r *http.Request, resource store.Resource) (_ editor, done func(), refusal *apierrors.StatusError) {
	hide := p.view.editor(r.Context(), resource, r.URL.Query().Get("labelSelector"))
	switch {
	case resource != store.CronWorkflows:
		return hide, func() {}, nil
	case !isWatch(r):
		return hide.then(p.crons.list(time.Now())), func() {}, nil
	case r.URL.Query().Get("sendInitialEvents") == "true":
		// The client then lists, and only a list is given the means to catch up.
		return nil, nil, apierrors.NewBadRequest("Oarlock's filter serves no streaming list of CronWorkflows")
	case !p.crons.beginWatch():
		return nil, nil, apierrors.NewResourceExpired("Oarlock's filter has restarted")
	}
	return hide, func() { p.crons.endWatch(time.Now()) }, nil
}

func isWatch(r *http.Request) bool {
	watch := r.URL.Query().Get("watch")
	return watch == "true" || watch == "1"
}

// askForJSON makes a request's reply one that can be edited. Where it can, it has the API server leave namespaces out.
func askForJSON(r *http.Request, sides split.Sides) {
	accepted := slices.DeleteFunc(strings.Split(r.Header.Get("Accept"), ","), func(kind string) bool {
		return !strings.HasPrefix(strings.TrimSpace(kind), runtime.ContentTypeJSON)
	})
	r.Header.Set("Accept", cmp.Or(strings.Join(accepted, ","), runtime.ContentTypeJSON))
	r.Header.Del("Accept-Encoding")

	query := r.URL.Query()
	fields := query["fieldSelector"]
	for _, namespace := range sides.In(split.Oarlock) {
		if namespace != split.Others && len(fields) < maxFields {
			fields = append(fields, "metadata.namespace!="+namespace)
		}
	}
	query.Set("fieldSelector", strings.Trim(strings.Join(fields, ","), ","))
	r.URL.RawQuery = query.Encode()
}

// maxFields keeps the URL short. The editor leaves the other namespaces out.
const maxFields = 50

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // An error means that the client has gone.
}
