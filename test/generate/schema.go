package generate

import corev1 "k8s.io/api/core/v1"

// The part of Argo's schema that is generated. Unexported fields hold what the
// generator knows of each piece.

type workflow struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec workflowSpec `json:"spec"`
}

type workflowSpec struct {
	Entrypoint  string          `json:"entrypoint"`
	Arguments   *parameters     `json:"arguments"`
	OnExit      string          `json:"onExit,omitempty"`
	Hooks       map[string]hook `json:"hooks,omitempty"`
	Parallelism int             `json:"parallelism,omitempty"`
	Templates   []*template     `json:"templates"`
}

type template struct {
	Name          string         `json:"name"`
	Inputs        *parameters    `json:"inputs,omitempty"`
	Outputs       *parameters    `json:"outputs,omitempty"`
	Parallelism   int            `json:"parallelism,omitempty"`
	RetryStrategy *retryStrategy `json:"retryStrategy,omitempty"`
	Daemon        bool           `json:"daemon,omitempty"`
	Container     *container     `json:"container,omitempty"`
	Script        *container     `json:"script,omitempty"`
	Suspend       *suspend       `json:"suspend,omitempty"`
	Steps         [][]*call      `json:"steps,omitempty"`
	DAG           *dag           `json:"dag,omitempty"`

	pods       int // the most that one call runs
	mayFail    bool
	saysResult bool // its result is a number, or a list if saysList
	saysList   bool // of two numbers
}

type call struct {
	Name         string          `json:"name"`
	Template     string          `json:"template"`
	Arguments    *parameters     `json:"arguments,omitempty"`
	Depends      string          `json:"depends,omitempty"`
	Dependencies []string        `json:"dependencies,omitempty"`
	When         string          `json:"when,omitempty"`
	WithItems    any             `json:"withItems,omitempty"`
	WithParam    string          `json:"withParam,omitempty"`
	WithSequence *sequence       `json:"withSequence,omitempty"`
	ContinueOn   *continueOn     `json:"continueOn,omitempty"`
	Hooks        map[string]hook `json:"hooks,omitempty"`

	ref    string // such as "steps.c1"
	callee *template
	items  int // 0 if it is no loop
	pods   int
}

type dag struct {
	Tasks []*call `json:"tasks"`
}

type container struct {
	Image   string          `json:"image"`
	Command []string        `json:"command"`
	Source  string          `json:"source,omitempty"`
	Env     []corev1.EnvVar `json:"env"`
}

type suspend struct {
	Duration string `json:"duration,omitempty"`
}

type retryStrategy struct {
	Limit       string `json:"limit"`
	RetryPolicy string `json:"retryPolicy,omitempty"`
	Expression  string `json:"expression,omitempty"`
}

// mayDecline reports whether a failure can go without a retry although the limit allows one.
func (r *retryStrategy) mayDecline() bool { return r.RetryPolicy == "OnError" || r.Expression != "" }

type hook struct {
	Template   string      `json:"template"`
	Expression string      `json:"expression,omitempty"`
	Arguments  *parameters `json:"arguments,omitempty"`
}

type sequence struct {
	Count string `json:"count,omitempty"`
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
}

type continueOn struct {
	Failed bool `json:"failed,omitempty"`
	Error  bool `json:"error,omitempty"`
}

type parameters struct {
	Parameters []parameter `json:"parameters"`
}

func parametersOf(list ...parameter) *parameters { return &parameters{list} }

type parameter struct {
	Name      string     `json:"name"`
	Value     string     `json:"value,omitempty"`
	Default   string     `json:"default,omitempty"`
	ValueFrom *valueFrom `json:"valueFrom,omitempty"`
}

type valueFrom struct {
	Path      string `json:"path,omitempty"`
	Parameter string `json:"parameter,omitempty"`
	Default   string `json:"default,omitempty"`
}
