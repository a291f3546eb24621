package apimodel

import (
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
)

// modelled is the Kubernetes that the contract tests compare the model with.
const modelled = "v1.37.0"

// startUpAnswers are the replies, by path, to what a replica asks before it starts work.
var startUpAnswers = map[string]any{
	"/version":               apiversion.Info{GitVersion: modelled},
	"/apis/" + argo.String(): customResources(),
	"/apis/authorization.k8s.io/v1/selfsubjectaccessreviews": authorizationv1.SelfSubjectAccessReview{
		Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true},
	},
}

func customResources() (list metav1.APIResourceList) {
	for _, resource := range slices.Sorted(maps.Keys(kinds)) {
		if isCustom(resource) {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: resource, Kind: kinds[resource].Kind})
		}
	}
	return list
}
