package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// workloadKinds are the parts of an installation that child processes stand in for.
var workloadKinds = []string{"Deployment", "StatefulSet", "Service", "PodDisruptionBudget", "NetworkPolicy"}

// install applies Oarlock's manifests, and returns once a workflow and its pods can be created.
func (c *Cluster) install(ctx context.Context) error {
	objects, err := installation()
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(c.RESTConfig())
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	var inOrder []*unstructured.Unstructured
	for _, object := range objects {
		if object.GetKind() == "CustomResourceDefinition" {
			group.Go(func() error { return installCRD(ctx, client, object) })
		} else {
			inOrder = append(inOrder, object)
		}
	}
	group.Go(func() error {
		for _, object := range inOrder {
			if err := apply(ctx, client, object); err != nil {
				return err
			}
		}
		if err := c.resume(ctx); err != nil {
			return err
		}
		return poll(ctx, func() error {
			if _, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
				return err
			}
			return c.checkHealth(ctx, "/readyz")
		})
	})
	return group.Wait()
}

// resume undoes a hand-back or a drain in a reopened folder. Otherwise no replica would become ready.
func (c *Cluster) resume(ctx context.Context) error {
	if c.options.Dir == "" {
		return nil
	}
	client, err := kubeclient.New(c.RESTConfig(), nil)
	if err == nil {
		_, err = install.ChangeDesiredState(ctx, client, Namespace, func(desired *install.DesiredState) error {
			desired.Release, desired.Drained = install.Working, nil
			return nil
		})
	}
	return err
}

func installation() ([]*unstructured.Unstructured, error) {
	text, err := deploy.Manifests(deploy.Options{Values: []deploy.Values{{"flowSchema": false, "priorityClass": false}}})
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object.Object != nil && !slices.Contains(workloadKinds, object.GetKind()) {
			objects = append(objects, object)
		}
	}
}

func resourceOf(client dynamic.Interface, object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return client.Resource(resource).Namespace(object.GetNamespace())
}

// apply creates an object, or brings that of a reopened folder up to date. Settings are the user's, and stay as they are.
func apply(ctx context.Context, client dynamic.Interface, object *unstructured.Unstructured) error {
	const manager = "oarlock"
	resource := resourceOf(client, object)
	_, err := resource.Create(ctx, object, metav1.CreateOptions{FieldManager: manager})
	if apierrors.IsAlreadyExists(err) {
		if object.GetKind() == "ConfigMap" {
			return nil
		}
		_, err = resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	}
	if err != nil {
		return fmt.Errorf("install %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

// installCRD also backdates the time at which the CRD was established. For two seconds after that time, the API server
// delays each create by two seconds, to wait for other API servers, which this cluster does not have.
func installCRD(ctx context.Context, client dynamic.Interface, crd *unstructured.Unstructured) error {
	if err := apply(ctx, client, crd); err != nil {
		return err
	}
	resource := resourceOf(client, crd)
	return poll(ctx, func() error {
		live, err := resource.Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		field, _, _ := unstructured.NestedFieldNoCopy(live.Object, "status", "conditions")
		conditions, _ := field.([]any)
		for _, item := range conditions {
			if condition, _ := item.(map[string]any); condition["type"] == "Established" && condition["status"] == "True" {
				condition["lastTransitionTime"] = time.Now().Add(-time.Minute).UTC().Format(time.RFC3339)
				_, err := resource.UpdateStatus(ctx, live, metav1.UpdateOptions{})
				return err
			}
		}
		return fmt.Errorf("CRD %s is not established", crd.GetName())
	})
}
