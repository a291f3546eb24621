package storage

import (
	"errors"
	"path"
	"strings"
)

// Artifact is a file or folder that a step takes or gives.
type Artifact struct {
	Name string `json:"name"`
	// Path is where it lies in the step's container.
	Path           string `json:"path,omitempty"`
	Mode           *int32 `json:"mode,omitempty"`
	RecurseMode    bool   `json:"recurseMode,omitempty"`
	From           string `json:"from,omitempty"`
	FromExpression string `json:"fromExpression,omitempty"`
	// SubPath extends the key of the artifact that From or FromExpression names.
	SubPath    string `json:"subPath,omitempty"`
	Location   `json:",inline"`
	GlobalName string   `json:"globalName,omitempty"`
	Archive    *Archive `json:"archive,omitempty"`
	Optional   bool     `json:"optional,omitempty"`
	GC         *GC      `json:"artifactGC,omitempty"`
	Deleted    bool     `json:"deleted,omitempty"`
}

// Find returns the artifact of that name, or nil.
func Find(artifacts []Artifact, name string) *Artifact {
	for i := range artifacts {
		if artifacts[i].Name == name {
			return &artifacts[i]
		}
	}
	return nil
}

// Refers reports whether the artifact stands for another.
func (a *Artifact) Refers() bool { return a.From != "" || a.FromExpression != "" }

// CleanPath returns Path in its shortest form. A .. may not lead out of the folder before it.
func (a *Artifact) CleanPath() (string, error) {
	clean := path.Clean(a.Path)
	before, _, climbs := strings.Cut(a.Path+"/", "/../")
	switch {
	case a.Path == "":
		return "", errors.New("it did not specify a path")
	case climbs && before != "" && !strings.HasPrefix(clean, path.Clean(before)+"/"):
		return "", errors.New("its path contains '..', and directory traversal is not permitted")
	}
	return clean, nil
}

// Archive says how an artifact is packed. With none of its fields, an output is a gzipped tar.
type Archive struct {
	Tar  *Tar      `json:"tar,omitempty"`
	None *struct{} `json:"none,omitempty"`
	Zip  *struct{} `json:"zip,omitempty"`
}

// Tar is a gzipped tar.
type Tar struct {
	CompressionLevel *int32 `json:"compressionLevel,omitempty"`
}

// Unpacked reports whether the artifact is stored as it is: a file as one object, a folder as many.
func (a *Artifact) Unpacked() bool { return a.Archive != nil && a.Archive.None != nil }

// Zipped reports whether the artifact is a zip.
func (a *Artifact) Zipped() bool { return a.Archive != nil && a.Archive.Zip != nil && !a.Unpacked() }

// FileName returns the last part of the key that a repository gives an output.
func (a *Artifact) FileName() string {
	switch {
	case a.Unpacked():
		return path.Base(a.Path)
	case a.Zipped():
		return a.Name + ".zip"
	}
	return a.Name + ".tgz"
}

// GCStrategy says when an artifact is deleted.
type GCStrategy string

// The strategies. An artifact with none takes its workflow's, and a workflow with none deletes nothing.
const (
	OnWorkflowCompletion GCStrategy = "OnWorkflowCompletion"
	OnWorkflowDeletion   GCStrategy = "OnWorkflowDeletion"
	Never                GCStrategy = "Never"
)

// GC says when artifacts are deleted, and as whom.
type GC struct {
	Strategy           GCStrategy   `json:"strategy,omitempty"`
	PodMetadata        *PodMetadata `json:"podMetadata,omitempty"`
	ServiceAccountName string       `json:"serviceAccountName,omitempty"`
}

// PodMetadata goes on the pod that deletes artifacts.
type PodMetadata struct {
	Annotations map[string]string `json:"annotations,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
}

// GCStatus is a workflow's status.artifactGCStatus.
type GCStatus struct {
	StrategiesProcessed map[GCStrategy]bool `json:"strategiesProcessed,omitempty"`
	// PodsRecouped has true for each pod whose result is recorded. Clients count its entries.
	// An earlier version also wrote false, for a pod that might start.
	PodsRecouped map[string]bool `json:"podsRecouped,omitempty"`
	NotSpecified bool            `json:"notSpecified,omitempty"`
}
