package pod

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// helperUser is the user of Argo's own helpers, which admission policies may already allow.
const helperUser = int64(8737)

// While a pod is built, these placeholders stand for a user that nobody has named. A patch may replace them.
// nameDefaultUsers replaces those that are left.
const (
	defaultNonRoot = int64(math.MinInt32) + iota
	defaultRoot
)

// fileCapabilities let root read and write the files of any user.
var fileCapabilities = []corev1.Capability{"DAC_OVERRIDE", "FOWNER"}

// restricted returns a helper's security context, which meets the strictest Pod Security level. It names a user, since
// the helper image may have none. It prefers the step's user, which the cluster must accept anyway.
func (d *draft) restricted() *corev1.SecurityContext {
	var ofPod, ofLead int64
	if sc := d.Spec.SecurityContext; sc != nil && sc.RunAsUser != nil {
		ofPod = *sc.RunAsUser
	}
	if lead := d.lead(); lead != nil && lead.SecurityContext != nil && lead.SecurityContext.RunAsUser != nil {
		ofLead = *lead.SecurityContext.RunAsUser
	}
	return restrictedTo(new(cmp.Or(ofPod, ofLead, defaultNonRoot)))
}

func restrictedTo(user *int64) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:                user,
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// fileOwner returns the security context of a helper that reads or writes the step's files. It has the step's user if
// the pod names one. Otherwise it has root, unless the pod forbids that.
func (d *draft) fileOwner() *corev1.SecurityContext {
	context := d.restricted()
	if own := d.lead().SecurityContext; own != nil {
		context.RunAsGroup = own.RunAsGroup
	}
	switch user, nonRoot := userOf(&d.Spec, d.lead()); {
	case user != nil && *user != 0:
		context.RunAsUser = user
	case user != nil || !nonRoot:
		context.RunAsUser, context.RunAsNonRoot = cmp.Or(user, new(defaultRoot)), new(false)
		context.Capabilities.Add = slices.Clone(fileCapabilities)
	}
	return context
}

// userOf returns the user that a container or its pod names, if any, and whether root is forbidden.
func userOf(s *corev1.PodSpec, c *corev1.Container) (user *int64, nonRoot bool) {
	ofPod, own := cmp.Or(s.SecurityContext, &corev1.PodSecurityContext{}), &corev1.SecurityContext{}
	if c != nil {
		own = cmp.Or(c.SecurityContext, own)
	}
	return cmp.Or(own.RunAsUser, ofPod.RunAsUser), isTrue(cmp.Or(own.RunAsNonRoot, ofPod.RunAsNonRoot))
}

func isUser(user *int64, id int64) bool { return user != nil && *user == id }

// annotationDefaultUsers lists the containers whose user Oarlock chose. It only carries that list from Build to
// DefaultUsersOf, and is never stored.
const annotationDefaultUsers = "oarlock.dev/default-users"

// wholePod stands in that list for the pod's own security context. No container can have this name.
const wholePod = "*"

// nameDefaultUsers replaces defaultNonRoot and defaultRoot by real users, and lists the containers in
// annotationDefaultUsers.
func nameDefaultUsers(p *corev1.Pod, artifactPlugins []string) {
	s := &p.Spec
	var chosen []string
	for c := range allContainers(s) {
		switch context := cmp.Or(c.SecurityContext, &corev1.SecurityContext{}); {
		case isUser(context.RunAsUser, defaultRoot) && !isTrue(context.RunAsNonRoot):
			context.RunAsUser = new(int64(0))
			chosen = append(chosen, c.Name)
			// If admission makes the helper another user than root, the plugins must become that user too.
			for _, name := range artifactPlugins {
				if user, _ := userOf(s, find(s.InitContainers, pluginPrefix+name)); user == nil {
					chosen = append(chosen, pluginPrefix+name)
				}
			}
		case isUser(context.RunAsUser, defaultRoot), isUser(context.RunAsUser, defaultNonRoot):
			runAsNonRoot(c, new(helperUser))
			chosen = append(chosen, c.Name)
		}
	}
	if s.SecurityContext != nil && isUser(s.SecurityContext.RunAsUser, defaultNonRoot) {
		s.SecurityContext.RunAsUser = new(helperUser)
		chosen = append(chosen, wholePod)
	}
	delete(p.Annotations, annotationDefaultUsers)
	if len(chosen) > 0 {
		p.Annotations[annotationDefaultUsers] = strings.Join(chosen, ",")
	}
}

// runAsNonRoot gives a helper or a plugin a user, or none if that is nil.
func runAsNonRoot(c *corev1.Container, user *int64) {
	if c.SecurityContext == nil {
		c.SecurityContext = restrictedTo(nil)
		c.SecurityContext.ReadOnlyRootFilesystem = nil // A plugin may write to its /tmp.
	}
	context := c.SecurityContext
	context.RunAsUser, context.RunAsNonRoot = user, new(true)
	if context.Capabilities != nil && slices.Equal(context.Capabilities.Add, fileCapabilities) {
		context.Capabilities.Add = nil
	}
}

// DefaultUsers is a built pod in which Oarlock chose the user of some containers, because nobody had named one. That
// choice suits a cluster that leaves users open. Other clusters assign a user to each pod, or refuse Oarlock's, so the
// caller may have to try other variants of the pod.
type DefaultUsers struct {
	// Preferred is the pod with our choice.
	Preferred *corev1.Pod
	chosen    []string
}

// DefaultUsersOf reports whether a pod from Build or Collector has such containers. If it has, the caller must create
// one of the result's variants, and not the pod itself.
func DefaultUsersOf(built *corev1.Pod) (DefaultUsers, bool) {
	list, ok := built.Annotations[annotationDefaultUsers]
	if !ok {
		return DefaultUsers{}, false
	}
	p := *built
	p.Annotations = maps.Clone(p.Annotations)
	delete(p.Annotations, annotationDefaultUsers)
	return DefaultUsers{Preferred: &p, chosen: strings.Split(list, ",")}, true
}

// Unnamed returns the pod with those users left to the cluster.
func (d DefaultUsers) Unnamed() *corev1.Pod { return d.as(nil) }

// HasRoot reports whether root is one of the users that Oarlock chose.
func (d DefaultUsers) HasRoot() bool {
	for c := range allContainers(&d.Preferred.Spec) {
		if user, _ := userOf(&d.Preferred.Spec, c); isUser(user, 0) && slices.Contains(d.chosen, c.Name) {
			return true
		}
	}
	return false
}

// Choices returns the variants to try in turn until one is admitted. admitted is what admission made of Unnamed.
func (d DefaultUsers) Choices(admitted *corev1.Pod) []*corev1.Pod {
	l, _ := layoutOf(d.Preferred)
	stepUser, stepNonRoot := userOf(&admitted.Spec, find(admitted.Spec.Containers, l.leadName()))
	allAssigned := true
	for c := range allContainers(&d.Preferred.Spec) {
		if slices.Contains(d.chosen, c.Name) {
			theirs, _ := userOf(&admitted.Spec, cmp.Or(find(admitted.Spec.InitContainers, c.Name), find(admitted.Spec.Containers, c.Name)))
			allAssigned = allAssigned && theirs != nil && *theirs != 0
		}
	}
	switch {
	case allAssigned:
		return []*corev1.Pod{d.Unnamed()}
	case stepUser != nil && *stepUser != 0:
		return []*corev1.Pod{d.as(stepUser), d.Unnamed()}
	case !d.HasRoot():
		return []*corev1.Pod{d.Preferred, d.Unnamed()}
	case stepNonRoot:
		return []*corev1.Pod{d.as(new(helperUser)), d.Unnamed()}
	}
	return []*corev1.Pod{d.Preferred, d.as(new(helperUser)), d.Unnamed()}
}

func (d DefaultUsers) as(user *int64) *corev1.Pod {
	p := d.Preferred.DeepCopy()
	if slices.Contains(d.chosen, wholePod) {
		p.Spec.SecurityContext.RunAsUser = user
	}
	for c := range allContainers(&p.Spec) {
		if slices.Contains(d.chosen, c.Name) {
			runAsNonRoot(c, user)
		}
	}
	return p
}
