package config

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Switches hold Argo's environment variables that change how workflows run. The zero value has their defaults.
type Switches struct {
	// AnyDepth lifts the limit on how deep templates may nest.
	AnyDepth bool
	// RetryNodeLabel, if set, is the label by which a retry avoids the Kubernetes node that failed. Otherwise kubernetes.io/hostname is used.
	RetryNodeLabel string
	// RetryOnAnyNode lets a retry run on a Kubernetes node that has failed, whatever its nodeAntiAffinity says.
	RetryOnAnyNode bool
	// KeepPVCProtection leaves a deleted PVC in place until its pods are deleted too.
	KeepPVCProtection bool
	// KeepArtifacts turns artifact GC off. A workflow that has its finalizer keeps it.
	KeepArtifacts bool
	// DeletePropagation, if set, replaces Background where a workflow is deleted for its TTL or by retentionPolicy.
	DeletePropagation metav1.DeletionPropagation
}

// ReadSwitches reads those variables.
func ReadSwitches(getenv func(string) string) (Switches, error) {
	s := Switches{
		AnyDepth:          getenv("DISABLE_MAX_RECURSION") == "true",
		KeepPVCProtection: getenv("ARGO_REMOVE_PVC_PROTECTION_FINALIZER") == "false",
		DeletePropagation: metav1.DeletionPropagation(getenv("WF_DEL_PROPAGATION_POLICY")),
	}
	if text := getenv("ARGO_ARTIFACT_GC_ENABLED"); text != "" {
		enabled, err := strconv.ParseBool(text)
		if err != nil {
			return s, fmt.Errorf("ARGO_ARTIFACT_GC_ENABLED: %q is not true or false", text)
		}
		s.KeepArtifacts = !enabled
	}
	switch s.DeletePropagation {
	case "", metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan:
	default:
		return s, fmt.Errorf("WF_DEL_PROPAGATION_POLICY: %q is not Background, Foreground or Orphan", s.DeletePropagation)
	}
	if label := getenv("RETRY_HOST_NAME_LABEL_KEY"); label != "" && label != corev1.LabelHostname {
		if faults := content.IsLabelKey(label); len(faults) > 0 {
			return s, fmt.Errorf("RETRY_HOST_NAME_LABEL_KEY: %q is not the key of a label: %s", label, faults[0])
		}
		s.RetryNodeLabel = label
	}
	return s, nil
}

// ReadEmpty takes in the variables that mean something by being set and empty, which getenv cannot tell.
func (s *Switches) ReadEmpty(lookupEnv func(string) (string, bool)) {
	label, set := lookupEnv("RETRY_HOST_NAME_LABEL_KEY")
	s.RetryOnAnyNode = set && label == ""
}
