package environment

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// SetStatus writes a pod's status as a kubelet would, if the pod still has its UID.
func (env *Environment) SetStatus(ctx context.Context, p *corev1.Pod, status corev1.PodStatus) error {
	if env.Model {
		return env.model.setStatus(p, status)
	}
	text, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, p.UID, text)
	_, err = Send(ctx, env.Client.CoreV1().RESTClient().Patch(types.StrategicMergePatchType).
		Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("status").Body(patch))
	return err
}
