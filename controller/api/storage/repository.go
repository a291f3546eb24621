package storage

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"
)

// defaultKeyFormat is the folder of a pod's outputs, in a repository that names none.
const defaultKeyFormat = "{{workflow.name}}/{{pod.name}}"

// Repository is where outputs go that name no place of their own.
type Repository struct {
	// ArchiveLogs, if true, keeps every step's log, whatever its workflow says.
	ArchiveLogs *bool `json:"archiveLogs,omitempty"`
	S3          *struct {
		S3Bucket  `json:",inline"`
		KeyFormat string `json:"keyFormat,omitempty"`
		KeyPrefix string `json:"keyPrefix,omitempty"`
	} `json:"s3,omitempty"`
	GCS *struct {
		GCSBucket `json:",inline"`
		KeyFormat string `json:"keyFormat,omitempty"`
	} `json:"gcs,omitempty"`
	Azure *struct {
		AzureContainer `json:",inline"`
		BlobNameFormat string `json:"blobNameFormat,omitempty"`
	} `json:"azure,omitempty"`
	OSS *struct {
		OSSBucket `json:",inline"`
		KeyFormat string `json:"keyFormat,omitempty"`
	} `json:"oss,omitempty"`
	HDFS *struct {
		HDFSCluster `json:",inline"`
		PathFormat  string `json:"pathFormat,omitempty"`
		Force       bool   `json:"force,omitempty"`
	} `json:"hdfs,omitempty"`
	Artifactory *struct {
		Login     `json:",inline"`
		RepoURL   string `json:"repoURL,omitempty"`
		KeyFormat string `json:"keyFormat,omitempty"`
	} `json:"artifactory,omitempty"`
	// Plugin is an object with a name, a configuration and a keyFormat.
	Plugin json.RawMessage `json:"plugin,omitempty"`
}

// ArchivesLogs reports whether the repository asks for every log. r may be nil.
func (r *Repository) ArchivesLogs() bool { return r != nil && r.ArchiveLogs != nil && *r.ArchiveLogs }

// Location returns the folder of a pod's outputs, with the tags still in its key, or nil if r names no store.
func (r *Repository) Location() *Location {
	switch {
	case r == nil:
	case r.S3 != nil:
		return &Location{S3: &S3{r.S3.S3Bucket, cmp.Or(r.S3.KeyFormat, path.Join(r.S3.KeyPrefix, defaultKeyFormat))}}
	case r.GCS != nil:
		return &Location{GCS: &GCS{r.GCS.GCSBucket, cmp.Or(r.GCS.KeyFormat, defaultKeyFormat)}}
	case r.Azure != nil:
		return &Location{Azure: &Azure{r.Azure.AzureContainer, cmp.Or(r.Azure.BlobNameFormat, defaultKeyFormat)}}
	case r.OSS != nil:
		return &Location{OSS: &OSS{r.OSS.OSSBucket, cmp.Or(r.OSS.KeyFormat, defaultKeyFormat)}}
	case r.HDFS != nil:
		return &Location{HDFS: &HDFS{r.HDFS.HDFSCluster, cmp.Or(r.HDFS.PathFormat, defaultKeyFormat), r.HDFS.Force}}
	case r.Artifactory != nil:
		address := strings.TrimSuffix(r.Artifactory.RepoURL, "/") + "/" + cmp.Or(r.Artifactory.KeyFormat, defaultKeyFormat)
		return &Location{Artifactory: &Artifactory{address, r.Artifactory.Login}}
	case r.Plugin != nil:
		return pluginLocation(r.Plugin)
	}
	return nil
}

// pluginLocation returns nil if the repository's plugin has no name, or a field that is not text.
func pluginLocation(text json.RawMessage) *Location {
	var p struct {
		Name          string `json:"name"`
		Configuration string `json:"configuration"`
		KeyFormat     string `json:"keyFormat"`
	}
	if json.Unmarshal(text, &p) != nil || p.Name == "" {
		return nil
	}
	return &Location{Plugin: &Plugin{Name: p.Name, Configuration: p.Configuration, Key: cmp.Or(p.KeyFormat, defaultKeyFormat)}}
}

// Where a namespace keeps its repositories, and the annotation there that names the default key.
const (
	RepositoriesConfigMap       = "artifact-repositories"
	AnnotationDefaultRepository = "workflows.argoproj.io/default-artifact-repository"
)

// RepositoryRef names a key of a ConfigMap that holds a Repository.
type RepositoryRef struct {
	ConfigMap string `json:"configMap,omitempty"`
	Key       string `json:"key,omitempty"`
}

// RepositoryStatus is a workflow's repository, as it was when first needed.
type RepositoryStatus struct {
	RepositoryRef `json:",inline"`
	Namespace     string `json:"namespace,omitempty"`
	// Default says that it is the controller's.
	Default    bool        `json:"default,omitempty"`
	Repository *Repository `json:"artifactRepository,omitempty"`
}
