package api

import (
	"hash/fnv"
	"strconv"
	"strings"
)

// maxPodPrefix leaves room for a dash and a 32-bit hash in a 253-byte pod name.
const maxPodPrefix = 242

// NodeID returns the key in status.nodes of the node with the given full name.
func NodeID(workflow, nodeName string) string {
	if nodeName == workflow {
		return workflow
	}
	return workflow + "-" + nameHash(nodeName)
}

// PodName returns the name of a Pod node's pod. Status never holds it: every
// client works it out in this way.
func (w *Workflow) PodName(n *Node) string {
	if n.Name == w.Name || w.Annotations[AnnotationPodNameFormat] == "v1" {
		return n.ID
	}
	prefix := w.Name
	if template := n.Template(); template != "" {
		prefix += "-" + template
	}
	return prefix[:min(len(prefix), maxPodPrefix)] + n.ID[max(0, strings.LastIndexByte(n.ID, '-')):]
}

func nameHash(name string) string {
	h := fnv.New32a()
	_, _ = h.Write([]byte(name))
	return strconv.FormatUint(uint64(h.Sum32()), 10)
}
