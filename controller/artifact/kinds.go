//go:build linux

package artifact

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// kind is a type of object, and where it is served.
type kind struct {
	metav1.APIResource
	at schema.GroupVersion
}

func groupPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.Group, gv.Version)
}

// find returns nil if the group has no such type.
func (k *kube) find(ctx context.Context, gv schema.GroupVersion, matches func(metav1.APIResource) bool) (*kind, error) {
	if _, known := k.served[gv]; !known {
		var list metav1.APIResourceList
		reply, err := k.send(ctx, func() *rest.Request { return k.Get().AbsPath(groupPath(gv)) })
		if err == nil {
			err = json.Unmarshal(reply, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		k.served[gv] = list.APIResources
	}
	for _, r := range k.served[gv] {
		if !strings.Contains(r.Name, "/") && matches(r) {
			return &kind{r, gv}, nil
		}
	}
	return nil, nil
}

func (k *kube) kindOf(ctx context.Context, gvk schema.GroupVersionKind) (*kind, error) {
	found, err := k.find(ctx, gvk.GroupVersion(), func(r metav1.APIResource) bool { return r.Kind == gvk.Kind })
	if found == nil && err == nil {
		// A definition that an earlier object of the manifest has made may be there the next time.
		delete(k.served, gvk.GroupVersion())
		err = fmt.Errorf("no matches for kind %q in version %q", gvk.Kind, gvk.GroupVersion())
	}
	return found, err
}

// kindNamed finds a type as kubectl spells it: TYPE, TYPE.GROUP or TYPE.VERSION.GROUP.
func (k *kube) kindNamed(ctx context.Context, spelling string) (*kind, error) {
	name, qualifier, _ := strings.Cut(strings.ToLower(spelling), ".")
	matches := func(r metav1.APIResource) bool {
		return name == r.Name || name == r.SingularName || name == strings.ToLower(r.Kind) || slices.Contains(r.ShortNames, name)
	}
	if qualifier == "" || qualifier == "v1." {
		if found, err := k.find(ctx, schema.GroupVersion{Version: "v1"}, matches); found != nil || err != nil {
			return found, err
		}
	}
	var list metav1.APIGroupList
	reply, err := k.send(ctx, func() *rest.Request { return k.Get().AbsPath("/apis") })
	if err == nil {
		err = json.Unmarshal(reply, &list)
	}
	if err != nil {
		return nil, err
	}
	for _, group := range list.Groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if !strings.HasPrefix(group.Name, qualifier) && qualifier != version.Version+"."+group.Name {
				continue
			}
			// A group whose own server is down, as that of metrics often is, must not hide those after it.
			looking, cancel := context.WithTimeout(ctx, longestAPIWait)
			found, _ := k.find(looking, schema.GroupVersion{Group: group.Name, Version: version.Version}, matches)
			if cancel(); found != nil {
				return found, nil
			}
		}
	}
	return nil, fmt.Errorf("the server doesn't have a resource type %q", spelling)
}
