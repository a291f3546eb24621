package job

import (
	"compress/gzip"
	"encoding/json"
	"path"
	"slices"

	"oarlock.dev/oarlock/controller/api/storage"
	"oarlock.dev/oarlock/controller/internal/inpod/wire"
)

const (
	// Program is the helper's name in its image.
	Program = "oarlock-io"
	// Env holds an encoded Job, or wire.FilePrefix and the path of one.
	Env = "OARLOCK_JOB"

	// SecretsDir holds the keys that a job's locations name, each at its SecretPath or ConfigMapPath.
	SecretsDir = "/argo/secret"
	// ScratchDir is a volume of the helper's own.
	ScratchDir = "/argo/scratch"
	// TokenFile holds the token that the helper sends to an executor plugin. It lies in a folder of wire.SharedDir that
	// is named after the plugin's container.
	TokenFile = "token"
)

// SecretPath returns where below SecretsDir a Secret's key is.
func SecretPath(s *storage.Selector) string { return path.Join(s.Name, s.Key) }

// ConfigMapPath is SecretPath for a ConfigMap. No Secret's name has an underscore.
func ConfigMapPath(s *storage.Selector) string { return path.Join("_configmaps", s.Name, s.Key) }

// TrustedCAs is where an installation may keep further certificate authorities for HTTP templates.
var TrustedCAs = &storage.Selector{Name: "argo-workflows-agent-ca-certificates", Key: "ca-certificates.crt", Optional: new(true)}

// Job is the work of one container. One of Prepare, Save, Call and Delete is set.
type Job struct {
	// Prepare runs before the step, and Save beside it.
	Prepare *Prepare `json:"prepare,omitempty"`
	Save    *Save    `json:"save,omitempty"`
	// Call is the step itself.
	Call *Call `json:"call,omitempty"`
	// Delete removes a finished workflow's artifacts.
	Delete []storage.Artifact `json:"delete,omitempty"`

	// ConnectionTimeouts has the seconds that artifactDrivers sets for an artifact plugin, by its name.
	ConnectionTimeouts map[string]int32 `json:"connectionTimeouts,omitempty"`
}

// Prepare is what must be in place before the step starts.
type Prepare struct {
	// Install copies oarlock-exec into wire.SharedDir.
	Install bool   `json:"install,omitempty"`
	Inputs  []File `json:"inputs,omitempty"`
	// Tokens names the plugins' containers, each of which gets a TokenFile.
	Tokens []string `json:"tokens,omitempty"`
}

// File is an artifact, and where the helper sees it: at Within, below the mount point Volume.
// An output with no Volume is one that oarlock-exec has staged under its name.
type File struct {
	storage.Artifact `json:",inline"`
	Volume           string `json:"volume,omitempty"`
	Within           string `json:"within,omitempty"`
	// MountedOptional marks an optional input that the step's container mounts at its path. See MissingInputs.
	MountedOptional bool `json:"mountedOptional,omitempty"`
}

// Packing returns the tarball.Format of an output, and its gzip level. The default level is the fastest, since gzip's
// own default would slow every large step. An output that is stored unpacked is a plain tar only on its way between
// containers.
func Packing(a *storage.Artifact) (format string, level int) {
	switch {
	case a.Unpacked():
		return "tar", 0
	case a.Zipped():
		return "zip", 0
	case a.Archive != nil && a.Archive.Tar != nil && a.Archive.Tar.CompressionLevel != nil:
		return "tgz", int(*a.Archive.Tar.CompressionLevel)
	}
	return "tgz", gzip.BestSpeed
}

// Save is what is stored once the step's containers have ended.
type Save struct {
	Containers []string `json:"containers"`
	Outputs    []File   `json:"outputs,omitempty"`
	// Logs has the log of each of Containers, in order, or is empty.
	Logs []storage.Artifact `json:"logs,omitempty"`
}

// Call is a step that the helper carries out itself. One of Resource, HTTP, Data and Plugin is set.
type Call struct {
	Resource *ResourceCall `json:"resource,omitempty"`
	HTTP     *HTTP         `json:"http,omitempty"`
	Data     *Data         `json:"data,omitempty"`
	Plugin   *PluginCall   `json:"plugin,omitempty"`

	// ResultUsed says that a later step reads the result, so that it must not be cut short.
	ResultUsed bool `json:"resultUsed,omitempty"`
	// Log is where the helper's own output goes, or nil.
	Log     *storage.Artifact `json:"log,omitempty"`
	Deliver wire.Delivery     `json:"deliver"`
	// MessagePath is as in a wire.Task.
	MessagePath string `json:"messagePath,omitempty"`
}

// PluginCall offers a template to each plugin in turn, until one takes it.
type PluginCall struct {
	Template json.RawMessage `json:"template"`
	Plugins  []Plugin        `json:"plugins"`
}

// Plugin is a container of the pod, and the port that it listens on.
type Plugin struct {
	Container string `json:"container"`
	Port      int32  `json:"port"`
}

// Deletion is the termination message of a job that deletes.
type Deletion struct {
	// Done has a '1' for each artifact that is gone, and a '0' for each other.
	Done string `json:"done"`
	// Error is the first failure.
	Error string `json:"error,omitempty"`
}

// Encode returns the job as text that Kubernetes leaves alone.
func (j Job) Encode() string { return wire.EncodeVariable(j) }

// Parse refuses a job that asks for something that this helper does not know.
func Parse(text string) (Job, error) { return wire.DecodeVariable[Job]("job", text) }

// Artifacts returns every artifact that the job reaches.
func (j Job) Artifacts() []storage.Artifact {
	all := slices.Clone(j.Delete)
	add := func(files []File) {
		for _, f := range files {
			all = append(all, f.Artifact)
		}
	}
	switch c := j.Call; {
	case j.Prepare != nil:
		add(j.Prepare.Inputs)
	case j.Save != nil:
		add(j.Save.Outputs)
		all = append(all, j.Save.Logs...)
	case c == nil:
	case c.Data != nil:
		all = append(all, *c.Data.Source.ArtifactPaths)
	case c.Resource != nil && c.Resource.ManifestFrom != nil:
		all = append(all, *c.Resource.ManifestFrom.Artifact)
	}
	if j.Call != nil && j.Call.Log != nil {
		all = append(all, *j.Call.Log)
	}
	return all
}

const (
	// PluginsDir has a volume for each artifact plugin, under its name. The plugin and the helper see it at the same path.
	PluginsDir = "/tmp/artifact-plugins"
	// PluginSocket is the file in that volume on which the plugin listens.
	PluginSocket = "socket"
)

// Plugins returns the names of the artifact plugins that the job needs, in order and once each.
func (j Job) Plugins() []string {
	var names []string
	for _, a := range j.Artifacts() {
		if a.ByPlugin() {
			names = append(names, a.Plugin.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
