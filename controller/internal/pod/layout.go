package pod

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/api"
)

// Containers keep Argo's names, which podSpecPatch and log readers rely on.
const (
	mainName = "main"
	initName = "init"
	waitName = "wait"
)

const (
	// annotationLayout holds a layout as JSON. A plain step has none.
	annotationLayout = "oarlock.dev/layout"
	// annotationScript holds a script's source in the pods that the previous version made.
	annotationScript = "oarlock.dev/script"
)

// layout records which role each container of a pod has, and which outputs the step declares. Build stores it in the
// pod, so that Assess needs no template.
type layout struct {
	// Members are the containers of a container set.
	Members []string `json:"members,omitempty"`
	// Followers are the containers that end by themselves once the main ones have: the declared sidecars, and the wait
	// container.
	Followers []string `json:"followers,omitempty"`
	// Reporter is the container that delivers the report, if there is to be one.
	Reporter string `json:"reporter,omitempty"`
	Daemon   bool   `json:"daemon,omitempty"`
	// Argo is set if Argo's controller made the pod.
	Argo *argoLayout `json:"argo,omitempty"`
	declarations
	// Parts is the number of variables that hold the declarations whole. If there are any, the annotation has their outline.
	Parts int `json:"parts,omitempty"`
	// Saves says that the wait container stores artifacts or logs, for which it may take any time.
	Saves bool `json:"saves,omitempty"`
	// LateInstall says that the wait container also copies oarlock-exec into the pod, which spares an init container.
	LateInstall bool `json:"lateInstall,omitempty"`
	// Call is the node's type if oarlock-io is the main container.
	Call api.NodeType `json:"call,omitempty"`
}

// mains returns the containers that do the step's work.
func (l *layout) mains() []string {
	if len(l.Members) > 0 {
		return l.Members
	}
	return []string{mainName}
}

// own returns all the containers that belong to the step. Injected sidecars do not.
func (l *layout) own() []string { return slices.Concat(l.mains(), l.Followers) }

// leadName names the container whose files and exit give the step's outputs: main, or else the last member of the set.
func (l *layout) leadName() string {
	if slices.Contains(l.mains(), mainName) {
		return mainName
	}
	return l.Members[len(l.Members)-1]
}

// otherMembers returns the members of a container set, except the named one.
func (l *layout) otherMembers(name string) []string {
	return slices.DeleteFunc(slices.Clone(l.Members), func(m string) bool { return m == name })
}

func (l *layout) storeLayout(p *corev1.Pod) error {
	text, err := json.Marshal(l)
	if len(text) > len("{}") {
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, annotationLayout, string(text))
	}
	return err
}

func layoutOf(p *corev1.Pod) (l layout, err error) {
	if text, ok := p.Annotations[annotationLayout]; ok {
		if err = json.Unmarshal([]byte(text), &l); err == nil && l.Parts > 0 {
			err = l.readDeclarations(p)
		}
		return l, err
	}
	return layoutByArgo(p), nil
}
