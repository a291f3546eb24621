package job

import "oarlock.dev/oarlock/controller/api/storage"

// These types are the resource, HTTP and data fields of a template. They reach the helper as their authors wrote them.

// HTTP is one request.
type HTTP struct {
	Method         string       `json:"method,omitempty"`
	URL            string       `json:"url"`
	Headers        []HTTPHeader `json:"headers,omitempty"`
	TimeoutSeconds *int64       `json:"timeoutSeconds,omitempty"`
	// SuccessCondition is an expression over request and response. Without one, any 2xx succeeds.
	SuccessCondition   string    `json:"successCondition,omitempty"`
	Body               string    `json:"body,omitempty"`
	BodyFrom           *HTTPBody `json:"bodyFrom,omitempty"`
	InsecureSkipVerify bool      `json:"insecureSkipVerify,omitempty"`
}

// HTTPHeader is a header whose value may be a secret.
type HTTPHeader struct {
	Name      string        `json:"name"`
	Value     string        `json:"value,omitempty"`
	ValueFrom *HeaderSource `json:"valueFrom,omitempty"`
}

// HeaderSource is read with the permissions of the workflow's service account.
type HeaderSource struct {
	SecretKeyRef *storage.Selector `json:"secretKeyRef,omitempty"`
}

// HTTPBody is a body that need not be text.
type HTTPBody struct {
	Bytes []byte `json:"bytes,omitempty"`
}

// Data lists the keys below an artifact's, and passes the list through expressions.
type Data struct {
	Source         DataSource       `json:"source"`
	Transformation []Transformation `json:"transformation"`
}

// DataSource is what a Data template starts from.
type DataSource struct {
	ArtifactPaths *storage.Artifact `json:"artifactPaths,omitempty"`
}

// Transformation is an expression. Its variable data holds the result of the transformation before it.
type Transformation struct {
	Expression string `json:"expression"`
}

// Resource does to Kubernetes objects what kubectl would, and may then wait on them.
type Resource struct {
	Action            string        `json:"action"`
	MergeStrategy     string        `json:"mergeStrategy,omitempty"`
	Manifest          string        `json:"manifest,omitempty"`
	ManifestFrom      *ManifestFrom `json:"manifestFrom,omitempty"`
	SetOwnerReference bool          `json:"setOwnerReference,omitempty"`
	SuccessCondition  string        `json:"successCondition,omitempty"`
	FailureCondition  string        `json:"failureCondition,omitempty"`
	Flags             []string      `json:"flags,omitempty"`
}

// ManifestFrom names the input artifact that holds the manifest. In a job it holds that artifact, with its location.
type ManifestFrom struct {
	Artifact *storage.Artifact `json:"artifact"`
}

// ResourceCall is a Resource with the outputs to take from its object.
type ResourceCall struct {
	Resource `json:",inline"`
	Outputs  []Query `json:"outputs,omitempty"`
}

// Query is an output parameter of a Resource. It has a JSONPath or a JQFilter.
type Query struct {
	Name     string `json:"name"`
	JSONPath string `json:"jsonPath,omitempty"`
	JQFilter string `json:"jqFilter,omitempty"`
	// Default is for when there is no object.
	Default string `json:"default,omitempty"`
}
