package store

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/controller/internal/reconciler/fence"
)

// Resource is the plural name of an argoproj.io resource.
type Resource string

// The custom resources that are read.
const (
	Workflows                Resource = "workflows"
	CronWorkflows            Resource = "cronworkflows"
	WorkflowTemplates        Resource = "workflowtemplates"
	ClusterWorkflowTemplates Resource = "clusterworkflowtemplates"
	TaskResults              Resource = "workflowtaskresults"
)

// Reader is the part of API that changes nothing. Every read is live.
type Reader interface {
	Get(ctx context.Context, resource Resource, namespace, name string) (*Object, error)
	GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	// ListPods returns the pods that bear a workflow's name in their label.
	ListPods(ctx context.Context, workflow Key) ([]*corev1.Pod, error)
	GetConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error)
	GetServiceAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error)
	// ListPlugins returns a namespace's ConfigMaps that are labelled as executor plugins.
	ListPlugins(ctx context.Context, namespace string) ([]corev1.ConfigMap, error)
	// NamespaceTerminating reports whether a namespace is being deleted.
	NamespaceTerminating(ctx context.Context, namespace string) (bool, error)
}

// API is every request that is made for a workflow. Errors are those of
// k8s.io/apimachinery/pkg/api/errors, and pods come back trimmed by pod.Trim.
type API interface {
	Reader

	// PutWorkflow writes body, on the condition of the resourceVersion that body holds.
	PutWorkflow(ctx context.Context, key Key, body []byte) (*Object, error)
	// LabelWorkflow sets one label, on the condition of o's resourceVersion.
	LabelWorkflow(ctx context.Context, o *Object, label, value string) error

	CreatePod(ctx context.Context, p *corev1.Pod) (*corev1.Pod, error)
	// PatchPod changes p, on the condition of its UID.
	PatchPod(ctx context.Context, p *corev1.Pod, change fence.PodChange) (*corev1.Pod, error)
	// MarkPod changes p's metadata, on the condition of its resourceVersion.
	MarkPod(ctx context.Context, p *corev1.Pod, marks PodMarks) (*corev1.Pod, error)
	// DeletePod deletes p, on the condition of its UID and of whatever else options holds.
	DeletePod(ctx context.Context, p *corev1.Pod, options metav1.DeleteOptions) error

	// The Ensure methods create an object, unless its owner has one of that name already.
	EnsureConfigMap(ctx context.Context, configMap *corev1.ConfigMap) error
	EnsurePVC(ctx context.Context, pvc *corev1.PersistentVolumeClaim) error
	EnsurePDB(ctx context.Context, pdb *policyv1.PodDisruptionBudget) error
	// The Delete methods succeed if the workflow has no such object afterwards.
	// DeletePVC also removes the finalizer that would keep the PVC until its pods are deleted, unless keepProtection is set.
	DeletePVC(ctx context.Context, workflow Key, name string, keepProtection bool) error
	DeletePDB(ctx context.Context, workflow Key, name string) error
	DeleteTaskResults(ctx context.Context, workflow Key) error
	// UnprotectPVC removes the finalizer that DeletePVC left on a PVC. It leaves any other PVC alone.
	UnprotectPVC(ctx context.Context, workflow Key, name string) error
}
