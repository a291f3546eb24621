package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// version is the version of the format of both the Task and the frame.
const version = 1

// The variables that oarlock-exec reads, and hides from the user's command.
const (
	// EnvTask holds an encoded Task, or FilePrefix and the path of one.
	EnvTask   = "OARLOCK_TASK"
	EnvPodUID = "OARLOCK_POD_UID"
	EnvShard  = "OARLOCK_SHARD"
	// EnvOutputs, followed by a number, holds a part of the step's output declarations. Only the controller reads them.
	EnvOutputs = "OARLOCK_OUTPUTS_"
)

// Argo's variables that make a container wait for a person, when set to "true".
const (
	EnvPauseBefore = "ARGO_DEBUG_PAUSE_BEFORE"
	EnvPauseAfter  = "ARGO_DEBUG_PAUSE_AFTER"
)

// EnvTemplate is Argo's variable for the step's template, as JSON. If it is set, oarlock-exec copies it to TemplateFile.
const EnvTemplate = "ARGO_TEMPLATE"

// FilePrefix marks an argument or variable whose value was too large, and is in the file that it names.
const FilePrefix = "@"

const (
	// SharedDir is a volume that every wrapped container of a pod can write.
	SharedDir = "/var/run/argo"
	// ProgressFile is the file in SharedDir to which a step appends "done/total".
	ProgressFile = "progress"
	// TemplateFile is the file in SharedDir in which Argo keeps the step's template.
	TemplateFile = "template"
	// ExitedFile shows the wait container which main containers the kubelet has seen exit, separated by commas.
	// It stays empty unless the wait container runs on for some seconds after them.
	ExitedFile = "/oarlock/exited/containers"
	// Program is the name of the helper, in its image and in SharedDir.
	Program = "oarlock-exec"
	// CredentialsDir holds the token with which a task result is written.
	CredentialsDir = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// The helper's commands.
const (
	// CommandInstall copies the helper into SharedDir.
	CommandInstall = "install"
	// CommandRun runs the rest of its arguments under a Task.
	CommandRun = "run"
	// CommandRelay delivers the report of another container, which has no credentials.
	CommandRelay = "relay"
)

// ExitOwnFailure is the helper's exit code when it could not run the command.
const ExitOwnFailure = 64

// Task tells oarlock-exec what to do around one container's command.
type Task struct {
	Version   int    `json:"v"`
	Container string `json:"container"`
	// MessagePath is the container's terminationMessagePath, if it is not the default.
	MessagePath string `json:"messagePath,omitempty"`

	// Script, if set, is written before the command starts.
	Script *Script `json:"script,omitempty"`

	// After are the containers that must succeed before the command starts.
	After []string `json:"after,omitempty"`
	// Peers are the containers whose failure stops the command.
	Peers []string `json:"peers,omitempty"`
	// Serves are the containers of which this is a sidecar. It stops when all have ended.
	Serves []string `json:"serves,omitempty"`
	// Grace is how long a command that is stopped has between SIGTERM and SIGKILL. In the wait container, it is how
	// long that container itself has.
	Grace time.Duration `json:"grace,omitempty"`
	// Attempts is how often a failing command is run, RetryDelay apart. Zero means once.
	Attempts   int           `json:"attempts,omitempty"`
	RetryDelay time.Duration `json:"retryDelay,omitempty"`

	// Log keeps the command's output in the container's LogPath.
	Log     bool        `json:"log,omitempty"`
	Collect *Collection `json:"collect,omitempty"`
	// Deliver is nil if there is no report, or if the wait container delivers it.
	Deliver *Delivery `json:"deliver,omitempty"`
}

// Script is an executable file.
type Script struct {
	Path   string `json:"path"`
	Source string `json:"source"`
}

// Collection says what goes into the report.
type Collection struct {
	// Result asks for the command's standard output.
	Result     bool        `json:"result,omitempty"`
	Parameters []Parameter `json:"parameters,omitempty"`
	// After are the containers that may still write the parameters' files.
	After []string `json:"after,omitempty"`
	// Stage lists the output artifacts that only this container can see.
	Stage []Staging `json:"stage,omitempty"`
}

// Staging packs a file or folder into its StagedPath. Format is a tarball.Format.
type Staging struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	Format   string `json:"format"`
	Level    int    `json:"level,omitempty"`
	Optional bool   `json:"optional,omitempty"`
}

// StagedPath returns where in SharedDir an output artifact waits to be stored.
func StagedPath(name string) string { return "staged/" + name }

// LogPath returns where in SharedDir a container's output is kept.
func LogPath(container string) string { return "ctr/" + container + "/combined" }

// Parameter is an output. It takes its Default if it has no Path, or one that cannot be read.
type Parameter struct {
	Name    string  `json:"name"`
	Path    string  `json:"path,omitempty"`
	Default *string `json:"default,omitempty"`
}

// Delivery says where the report goes.
type Delivery struct {
	Namespace   string `json:"namespace"`
	NodeID      string `json:"node"`
	Workflow    string `json:"workflow"`
	WorkflowUID string `json:"workflowUID"`
	InstanceID  string `json:"instanceID,omitempty"`
	// Room is how many bytes of the termination message are sure to be kept.
	Room int `json:"room"`
	// LogsOnError says that the kubelet shows a failed container's log in place of an empty message.
	LogsOnError bool `json:"logsOnError,omitempty"`
	// Progress asks for the progress file to be reported while the step runs.
	Progress bool `json:"progress,omitempty"`
}

// Encode returns the task as text with no dollar sign, which Kubernetes therefore leaves alone.
func (t Task) Encode() string {
	t.Version = version
	return EncodeVariable(t)
}

// EncodeVariable is Encode for any value that has a JSON form.
func EncodeVariable(v any) string { return strings.ReplaceAll(string(marshal(v)), "$", `\u0024`) }

// ParseTask refuses a task that asks for something that this helper does not know.
func ParseTask(text string) (Task, error) {
	t, err := DecodeVariable[Task]("task", text)
	if err == nil && t.Version != version {
		return Task{}, fmt.Errorf("the task has format %d, and this helper reads format %d", t.Version, version)
	}
	return t, err
}

// DecodeVariable undoes EncodeVariable, and refuses a field that T does not have. what names the value in an error.
func DecodeVariable[T any](what, text string) (v T, err error) {
	d := json.NewDecoder(strings.NewReader(text))
	d.DisallowUnknownFields()
	if err := d.Decode(&v); err != nil {
		return *new(T), fmt.Errorf("the %s is unreadable; the helper image may be older than the controller: %w", what, err)
	}
	return v, nil
}

// marshal encodes one of this package's types, which cannot fail.
func marshal(v any) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
