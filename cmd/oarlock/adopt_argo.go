package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/split"
)

// trialTimeout is how long the filter's image is given to be pulled and run.
const trialTimeout = 3 * time.Minute

// splitWith leaves out the controllers that the split does not concern.
func splitWith(found []argocontroller.Controller, state *split.State) []argocontroller.Controller {
	return slices.DeleteFunc(found, func(c argocontroller.Controller) bool { return c.ConfigMap() != state.ArgoConfigMap })
}

// readyArgo gives Argo's controller its filter, unless it has one or is stopped. With start, it also starts one that is stopped.
func readyArgo(ctx context.Context, in *installation, now moves, start bool) error {
	found, err := argocontroller.Find(ctx, in.client, now.Split.Namespace())
	if err != nil {
		return err
	}
	found = splitWith(found, now.state)
	if len(found) == 0 && start {
		return badInput(fmt.Errorf("namespace %s has no Argo controller that uses ConfigMap %s: install one with the values of "+
			"`oarlock doctor --filter-values`, or hand everything back with `oarlock release`", now.Split.Namespace(), now.state.ArgoConfigMap))
	}
	running := slices.DeleteFunc(slices.Clone(found), func(c argocontroller.Controller) bool { return c.Replicas == 0 })
	if len(running) == 0 && start {
		running = found[:1]
	}
	filter := argocontroller.Filter{Image: now.state.Image, InstanceID: now.state.InstanceID}
	for _, c := range running {
		if !c.Filtered() {
			fmt.Fprintf(in.log, "Adding the filter to %s.\n", c)
			if err := tryFilter(ctx, in, c, filter); err != nil {
				return badInput(fmt.Errorf("%s was left as it is, because it could not run the filter: %w", c, err))
			}
			if err := patchWorkload(ctx, in, c, filter.Patch(c)); err != nil {
				return err
			}
		}
		if c.Replicas == 0 {
			fmt.Fprintf(in.log, "Scaling %s to 1. Set that in whatever deploys it, too.\n", c)
			if err := patchWorkload(ctx, in, c, []byte(`{"spec": {"replicas": 1}}`)); err != nil {
				return err
			}
		}
	}
	return nil
}

func patchWorkload(ctx context.Context, in *installation, c argocontroller.Controller, patch []byte) (err error) {
	options := metav1.PatchOptions{FieldManager: "oarlock"}
	if c.Kind == argocontroller.StatefulSet {
		_, err = in.client.StatefulSets(c.Namespace).Patch(ctx, c.Name, types.StrategicMergePatchType, patch, options)
	} else {
		_, err = in.client.Deployments(c.Namespace).Patch(ctx, c.Name, types.StrategicMergePatchType, patch, options)
	}
	return err
}

// tryFilter runs the filter's image once, as the controller's pod would. A controller whose filter cannot start does not
// start either, and its old pod may be gone by then.
func tryFilter(ctx context.Context, in *installation, c argocontroller.Controller, filter argocontroller.Filter) error {
	flags, kubeconfig := c.Flags(), c.Variable("KUBECONFIG")
	if flags["kubeconfig"]+flags["server"] != "" || kubeconfig != "" && kubeconfig != argocontroller.FilterKubeconfig {
		return errors.New("it is told where the API server is, by --kubeconfig, --server or KUBECONFIG")
	}
	pods := in.client.Pods(c.Namespace)
	trial, err := pods.Create(ctx, filter.Trial(c), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = pods.Delete(context.WithoutCancel(ctx), trial.Name, metav1.DeleteOptions{}) }() // It has a deadline too.
	state := "its pod has not started"
	err = wait.PollUntilContextTimeout(ctx, pollInterval, trialTimeout, false, func(ctx context.Context) (bool, error) {
		p, err := pods.Get(ctx, trial.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		i := slices.IndexFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == argocontroller.FilterName })
		if i < 0 {
			return false, nil
		}
		switch s := p.Status.ContainerStatuses[i].State; {
		case s.Terminated != nil && s.Terminated.ExitCode != 0:
			return false, fmt.Errorf("image %s exited with %d: %s", filter.Image, s.Terminated.ExitCode, s.Terminated.Message)
		case s.Waiting != nil && s.Waiting.Message != "":
			if state = s.Waiting.Message; s.Waiting.Reason == "ImagePullBackOff" {
				return false, errors.New(state)
			}
		}
		return p.Status.ContainerStatuses[i].State.Terminated != nil, nil
	})
	if wait.Interrupted(err) {
		return errors.New(state)
	}
	return err
}

// argoFollows reports whether Argo's controller runs, and sees what the split now gives it.
func argoFollows(ctx context.Context, in *installation, now moves) (bool, error) {
	pods, err := argocontroller.FindPods(ctx, in.client, now.Split.Namespace())
	digest := now.state.ForArgo().Digest()
	follows := func(c argocontroller.Controller) bool {
		needsNoFilter := !c.Filtered() && now.state.Sides.All(split.Argo)
		return c.Replicas > 0 && (needsNoFilter || c.Annotations[install.AnnotationFilter] == digest)
	}
	neverMoved := now.state.Generation == 0
	return neverMoved || slices.ContainsFunc(splitWith(pods, now.state), follows), err
}
