package kubectl

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"oarlock.dev/oarlock/controller/api"
)

// A generated name is a prefix and some random letters, as the API server would make it.
const (
	maxNamePrefix = 58
	nameLetters   = 5
	// nameTries bounds the names that are tried, as the API server does.
	nameTries = 8
)

// objectToCreate returns the object that a request would store, or nil. One with no name, such as a review, is not stored.
func objectToCreate(x exchange) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if x.request.Method != http.MethodPost || object.UnmarshalJSON(x.body) != nil || object.GetName()+object.GetGenerateName() == "" {
		return nil
	}
	return object
}

// create makes exactly one object, however often the request is sent. To that end it chooses a generated name itself,
// and marks the object with the pod's UID. If a reply is lost and the next try finds that the name is taken, the mark
// shows whether the object is this step's.
func (r *retrier) create(x exchange, object *unstructured.Unstructured) (last reply) {
	// This leaves the other annotations as they are, for the API server to judge. It fails if there is no map to add to.
	if unstructured.SetNestedField(object.Object, r.creator, "metadata", "annotations", api.AnnotationCreator) != nil {
		if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations"); annotations == nil {
			object.SetAnnotations(map[string]string{api.AnnotationCreator: r.creator})
		}
	}
	x.repeatable = true // With a fixed name, a second creation can only be refused.
	generated, prefix := object.GetName() == "", object.GetGenerateName()
	for range nameTries {
		if generated {
			object.SetName(prefix[:min(len(prefix), maxNamePrefix)] + rand.String(nameLetters))
		}
		if x.body, last.err = object.MarshalJSON(); last.err != nil {
			return reply{err: last.err}
		}
		var lostReply bool
		if last, lostReply = r.send(x); !alreadyExists(last) {
			break
		}
		if lostReply {
			if found, isOurs := r.findCreated(x, object.GetName()); isOurs || found.err != nil {
				return found
			}
		}
		if !generated {
			break
		}
	}
	return last
}

func alreadyExists(r reply) bool {
	return r.err == nil && r.response.StatusCode == http.StatusConflict &&
		gjson.GetBytes(r.body, "reason").Str == string(metav1.StatusReasonAlreadyExists)
}

// findCreated reads the object of that name in the collection that x posts to.
func (r *retrier) findCreated(x exchange, name string) (found reply, isOurs bool) {
	read := x.request.Clone(x.request.Context())
	read.Method, read.URL = http.MethodGet, read.URL.JoinPath(name)
	read.URL.RawQuery = ""
	found, _ = r.send(exchange{next: x.next, request: read, repeatable: true})
	if found.err == nil && found.response.StatusCode != http.StatusOK {
		found.err = errors.New(found.response.Status)
	}
	if found.err != nil {
		return reply{err: fmt.Errorf("the reply to the creation of %s was lost, and it cannot be read: %w", name, found.err)}, false
	}
	return found, gjson.GetBytes(found.body, "metadata.annotations."+gjson.Escape(api.AnnotationCreator)).Str == r.creator
}
