//go:build linux

package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/job"
	"oarlock.dev/oarlock/controller/internal/wire"
)

// A generated name is a prefix and some random letters, as the API server would make it.
const (
	maxNamePrefix = 58
	nameLetters   = 5
)

// resource is a resource template that is being carried out.
type resource struct {
	*kube
	*job.Command
	helper *helper
	call   *job.Call
	podUID string
	// patch is the manifest of the action of that name.
	patch []byte
}

func (h *helper) runResource(ctx context.Context, c *job.Call, podUID string, report *wire.Report) (err error) {
	r := &resource{helper: h, call: c, podUID: podUID}
	if r.Command, err = c.Resource.Command(); err != nil {
		return err
	}
	if r.kube, err = newKube(); err != nil {
		return err
	}
	objects, err := r.objects(ctx)
	if err != nil {
		return err
	}
	action := c.Resource.Action
	for _, o := range objects {
		switch err := r.act(ctx, o); {
		case err == nil:
			h.say("%s %s: done", action, o)
		case !apierrors.IsNotFound(err) || !r.IgnoreNotFound || action != job.Get && action != job.Delete:
			return err
		}
	}
	if action == job.Delete {
		return nil
	}
	isList := len(objects) > 1 || slices.ContainsFunc(r.Targets, func(t job.Target) bool { return t.Name == "" })
	objects = slices.DeleteFunc(objects, func(o *object) bool { return o.live == nil })
	if err := r.await(ctx, objects); err != nil {
		return err
	}
	report.Parameters, err = answer(ctx, c.Resource.Outputs, objects, isList)
	return err
}

// objects finds what to act on, in the flags or else in the manifest.
func (r *resource) objects(ctx context.Context) ([]*object, error) {
	t := &r.call.Resource.Resource
	documents, err := r.helper.manifest(ctx, t)
	needsManifest := t.Action != job.Get && t.Action != job.Delete
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0 && (needsManifest || len(r.Targets) == 0):
		return nil, errors.New("the manifest is empty, and only get and delete can take their objects from flags alone")
	case t.Action == job.Patch && len(documents) > 1:
		return nil, errors.New("manifest: a patch is one document")
	case t.Action == job.Patch:
		r.patch = documents[0]
	case len(documents) > 0 && len(r.Targets) > 0:
		return nil, errors.New("the objects are named both by the manifest and by flags")
	}
	if len(r.Targets) > 0 {
		return r.named(ctx)
	}
	objects, err := r.written(ctx, documents)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		if t.SetOwnerReference {
			d := &r.call.Deliver
			o.written.SetOwnerReferences(append(o.written.GetOwnerReferences(), metav1.OwnerReference{
				APIVersion: api.APIVersion, Kind: api.KindWorkflow, Name: d.Workflow, UID: types.UID(d.WorkflowUID),
				Controller: new(true), BlockOwnerDeletion: new(true),
			}))
			if r.patch, err = o.written.MarshalJSON(); err != nil {
				return nil, err
			}
		}
		if o.name == "" && (t.Action != job.Create || o.written.GetGenerateName() == "") {
			return nil, fmt.Errorf("manifest: %s needs a %s with a name", t.Action, o.kind.Kind)
		}
	}
	return objects, nil
}

func (r *resource) act(ctx context.Context, o *object) (err error) {
	switch r.call.Resource.Action {
	case job.Get:
		if o.live == nil {
			o.live, err = r.read(ctx, o)
		}
		return err
	case job.Create:
		return r.create(ctx, o)
	case job.Apply:
		return r.apply(ctx, o)
	case job.Replace:
		return r.replace(ctx, o)
	case job.Delete:
		return r.delete(ctx, o)
	}
	// A JSON patch may add to a list, and so is sent again only if it surely did nothing.
	again := passing
	if r.PatchType == types.JSONPatchType {
		again = notCarriedOut
	}
	return persist(ctx, again, func() (err error) {
		o.live, err = once(ctx, r.write(r.part(o, http.MethodPatch), string(r.PatchType), r.patch))
		return err
	})
}

// part is a request for the object, or for the subresource that the flags name.
func (r *resource) part(o *object, verb string) *rest.Request {
	if r.Subresource == "" {
		return o.request(r.kube, verb)
	}
	return o.request(r.kube, verb).SubResource(r.Subresource)
}

func (r *resource) read(ctx context.Context, o *object) ([]byte, error) {
	return r.send(ctx, func() *rest.Request { return r.part(o, http.MethodGet) })
}

func (r *resource) write(request *rest.Request, contentType string, body []byte) *rest.Request {
	if r.DryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	return request.Param("fieldManager", r.FieldManager).Param("fieldValidation", r.Validation).SetHeader("Content-Type", contentType).Body(body)
}

// create chooses a generated name itself, so that sending the request again cannot make a second object.
func (r *resource) create(ctx context.Context, o *object) error {
	generated := o.name == ""
	if generated {
		prefix := o.written.GetGenerateName()
		o.name = prefix[:min(len(prefix), maxNamePrefix)] + rand.String(nameLetters)
	}
	marked := o.written.DeepCopy()
	marked.SetName(o.name)
	// This leaves the other annotations as they are, for the API server to judge. It fails if there is no map to add to.
	if unstructured.SetNestedField(marked.Object, r.podUID, "metadata", "annotations", api.AnnotationCreator) != nil {
		marked.SetAnnotations(map[string]string{api.AnnotationCreator: r.podUID})
	}
	body, err := marked.MarshalJSON()
	if err != nil {
		return err
	}
	unsure := false
	err = persist(ctx, passing, func() (err error) {
		o.live, err = once(ctx, r.write(o.collection(r.kube, http.MethodPost), runtime.ContentTypeJSON, body))
		unsure = unsure || err != nil && passing(err) && !notCarriedOut(err)
		return err
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if unsure {
		found, readErr := r.read(ctx, o)
		if readErr != nil {
			return fmt.Errorf("the reply to the creation of %s was lost, and it cannot be read: %w", o, readErr)
		}
		if gjson.GetBytes(found, "metadata.annotations."+gjson.Escape(api.AnnotationCreator)).String() == r.podUID {
			o.live = found
			return nil
		}
	}
	if generated {
		o.name = ""
		return r.create(ctx, o)
	}
	return err
}

// apply is server-side. kubectl's own needs no right to patch an object that it only creates, and neither does this.
func (r *resource) apply(ctx context.Context, o *object) error {
	body, err := o.written.MarshalJSON()
	if err != nil {
		return err
	}
	o.live, err = r.send(ctx, func() *rest.Request {
		return r.write(r.part(o, http.MethodPatch), string(types.ApplyPatchType), body).Param("force", fmt.Sprint(r.TakeFields))
	})
	if apierrors.IsForbidden(err) && !r.ServerSide {
		if created := r.create(ctx, o); !apierrors.IsAlreadyExists(created) {
			return created
		}
	}
	return err
}

func (r *resource) replace(ctx context.Context, o *object) error {
	if r.Force {
		if err := r.delete(ctx, o); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		return r.create(ctx, o)
	}
	pinned := o.written.GetResourceVersion() != ""
	return persist(ctx, func(err error) bool { return passing(err) || !pinned && apierrors.IsConflict(err) }, func() error {
		if !pinned {
			current, err := r.read(ctx, o)
			if err != nil {
				return err
			}
			o.written.SetResourceVersion(gjson.GetBytes(current, "metadata.resourceVersion").String())
		}
		body, err := o.written.MarshalJSON()
		if err == nil {
			o.live, err = once(ctx, r.write(r.part(o, http.MethodPut), runtime.ContentTypeJSON, body))
		}
		return err
	})
}

// delete waits until the object is gone, if it may look.
func (r *resource) delete(ctx context.Context, o *object) error {
	options := metav1.DeleteOptions{PropagationPolicy: &r.Cascade}
	if r.GracePeriod >= 0 {
		options.GracePeriodSeconds = &r.GracePeriod
	}
	if r.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	reply, err := r.send(ctx, func() *rest.Request {
		return o.request(r.kube, http.MethodDelete).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	})
	// An object that has gone at once is answered for by a Status, which has no UID in its metadata.
	uid := uidOf(reply)
	if err != nil || !r.Wait || r.DryRun || uid == "" {
		return err
	}
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Timeout)
		defer cancel()
	}
	for wait := firstAPIPause; ; wait = min(2*wait, time.Second) {
		live, err := once(ctx, o.request(r.kube, http.MethodGet))
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || err == nil && uidOf(live) != uid {
			return nil
		}
		if !pause(ctx, wait) {
			return fmt.Errorf("waiting for %s to go: %w", o, ctx.Err())
		}
	}
}
