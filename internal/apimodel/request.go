package apimodel

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// A request is an HTTP request, taken apart.
type request struct {
	user, method string
	key          Key
	subresource  string
	query        url.Values
	selection    selection
	format       format
	patchType    types.PatchType
	body         []byte
	// object is the body of a POST or PUT to the resource itself.
	object Object
	// answer is the reply, if it does not depend on the server's state.
	answer any
}

func (s *Server) parse(user string, h *http.Request) (r *request, err error) {
	r = &request{user: user, method: h.Method, query: h.URL.Query(), patchType: types.PatchType(h.Header.Get("Content-Type"))}
	if h.Body != nil {
		defer h.Body.Close()
		body := bytes.NewBuffer(make([]byte, 0, max(h.ContentLength, 0)+bytes.MinRead))
		if _, err := body.ReadFrom(h.Body); err != nil {
			return r, apierrors.NewBadRequest(err.Error())
		}
		r.body = body.Bytes()
	}
	if r.answer = startUpAnswers[h.URL.Path]; r.answer != nil {
		return r, nil
	}
	// The path is /api/v1 or /apis/GROUP/VERSION, then [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
	parts := strings.Split(strings.Replace(h.URL.Path, "/api/", "/apis//", 1)+"//////", "/")[4:]
	if parts[0] == "namespaces" && parts[2] != "" {
		r.key.Namespace, parts = parts[1], parts[2:]
	}
	r.key.Resource, r.key.Name, r.subresource = parts[0], parts[1], parts[2]
	r.format = formatFor(r.key.Resource, h.Header.Get("Accept"))
	switch {
	case kinds[r.key.Resource].Empty() || r.query.Has("dryRun") && r.method != http.MethodPost:
		return r, unmodelled(h.URL.String())
	case r.method == http.MethodGet && r.key.Name == "":
		return r, r.parseSelection(s.Sharded)
	case (r.method == http.MethodPost || r.method == http.MethodPut) && r.subresource != "binding":
		if r.object, err = decode(r.key.Resource, r.body); err == nil {
			r.object.SetNamespace(r.key.Namespace)
			r.key.Name = cmp.Or(r.key.Name, r.object.GetName())
		}
	}
	return r, err
}

func (r *request) parseSelection(sharded bool) (err error) {
	r.selection = selection{resource: r.key.Resource, namespace: r.key.Namespace}
	if r.query.Has("sendInitialEvents") {
		return apierrors.NewBadRequest("streaming lists are off") // A client then makes a plain one.
	}
	if r.selection.labels, err = parseSelector(r.query.Get("labelSelector")); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if sharded {
		if r.selection.shards, err = parseShards(r.query.Get("shardSelector")); err != nil {
			return err
		}
	}
	text := r.query.Get("fieldSelector")
	if text == "" {
		return nil
	}
	if r.selection.fields, err = fields.ParseSelector(text); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	for _, term := range r.selection.fields.Requirements() {
		if !fieldsOf(r.key, nil).Has(term.Field) {
			return unmodelled("selection by " + term.Field)
		}
	}
	return nil
}

// selectors holds each selector by its text. There are few, and they are slow to parse.
var selectors sync.Map

func parseSelector(text string) (labels.Selector, error) {
	if known, ok := selectors.Load(text); ok {
		return known.(labels.Selector), nil
	}
	selector, err := labels.Parse(text)
	if err == nil {
		selectors.Store(text, selector)
	}
	return selector, err
}

func (r *request) watches() bool { return r.query.Get("watch") == "true" }

func (r *request) String() string {
	if r.subresource == "log" {
		return "GET the log of " + r.key.String()
	}
	if r.method != http.MethodGet || r.key.Name != "" {
		return r.method + " " + r.key.String()
	}
	verb, where := "LIST ", ""
	if r.watches() {
		verb = "WATCH "
	}
	if r.key.Namespace != "" {
		where = " in " + r.key.Namespace
	}
	return strings.TrimSpace(verb+r.key.Resource+" "+r.query.Get("labelSelector")+r.query.Get("fieldSelector")) + where
}

// serve carries out anything but a watch, and returns the reply's body.
func (s *Server) serve(r *request) (body []byte, err error) {
	var o Object
	switch action := r.method + " " + r.subresource; {
	case r.answer != nil:
		return JSON.Marshal(r.answer)
	case action == "GET " && r.key.Name == "":
		items, revision := s.list(r.selection, r.query.Get("resourceVersion") == "0")
		return encodeList(r.selection, items, revision, r.format), nil
	case action == "GET ":
		if o = s.Get(r.key); o == nil {
			err = notFound(r.key)
		}
	case action == "GET log" && r.key.Resource == Pods:
		if s.Get(r.key) == nil {
			return nil, notFound(r.key)
		}
		return []byte("2000-01-01T00:00:00Z every container prints this line\n"), nil
	case action == "POST " && r.query.Has("dryRun"):
		o = clone(r.object)
		err = s.prepare(r.user, r.key.Resource, o)
	case action == "POST ":
		o, err = s.Create(r.user, r.key.Resource, clone(r.object))
	case action == "PUT ":
		o, err = s.Update(r.user, r.key.Resource, clone(r.object))
	case action == "PATCH ":
		o, err = s.Patch(r.user, r.key, r.patchType, r.body)
	case action == "DELETE " && r.key.Name != "":
		var options metav1.DeleteOptions
		if len(r.body) > 0 {
			err = decodeInto(r.body, &options)
		}
		if err == nil {
			err = s.Delete(r.user, r.key, options)
		}
	case action == "POST binding":
		var binding corev1.Binding
		if err = decodeInto(r.body, &binding); err == nil {
			err = s.Bind(r.user, r.key, binding.UID, binding.Target.Name)
		}
	case action == "PUT status" && r.key.Resource == Pods:
		err = s.SetStatus(r.user, r.key, r.object.GetUID(), r.object.(*corev1.Pod).Status)
		o = s.Get(r.key)
	default:
		err = unmodelled(action + " of " + r.key.Resource)
	}
	switch stored := s.objects[r.key]; {
	case err != nil:
		return nil, err
	case o == nil:
		return encodeStatus(metav1.Status{Status: metav1.StatusSuccess}, r.format), nil
	case o == stored.object():
		return stored.encode(r.format), nil
	}
	return (&version{Object: o}).encode(r.format), nil
}
