package meter

import (
	"net/http"
	"net/url"
	"strings"
)

// classify names a request as the API server does. The namespace is empty for one that has none.
func classify(method string, target *url.URL) (kind Kind, namespace string) {
	parts := resourcePath(target.Path)
	if len(parts) > 2 && parts[0] == "namespaces" {
		namespace, parts = parts[1], parts[2:]
	}
	kind.Resource = "discovery"
	if len(parts) > 0 {
		kind.Resource = parts[0]
	}
	if len(parts) > 2 {
		kind.Resource += "/" + parts[2]
	}
	collection := len(parts) == 1
	switch {
	case method == http.MethodPost:
		kind.Verb = "create"
	case method == http.MethodPut:
		kind.Verb = "update"
	case method == http.MethodDelete && collection:
		kind.Verb = "deletecollection"
	case method == http.MethodGet && target.Query().Has("watch"):
		kind.Verb = "watch"
	case method == http.MethodGet && collection:
		kind.Verb = "list"
	default:
		kind.Verb = strings.ToLower(method)
	}
	return kind, namespace
}

// resourcePath returns what follows the group and version, which a server behind a gateway has below a prefix.
func resourcePath(path string) []string {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	for i, part := range parts {
		switch part {
		case "api":
			return parts[min(i+2, len(parts)):]
		case "apis":
			return parts[min(i+3, len(parts)):]
		}
	}
	return nil
}
