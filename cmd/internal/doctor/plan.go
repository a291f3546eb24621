package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/preview"
	"oarlock.dev/oarlock/deploy"
	"oarlock.dev/oarlock/internal/checkup"
	"oarlock.dev/oarlock/internal/install"
	"oarlock.dev/oarlock/internal/kubeclient"
	"oarlock.dev/oarlock/internal/locate"
)

// Options say what is to be installed and moved.
type Options struct {
	// Namespace is the installation's, and Moving are those to move, or none for all.
	Namespace string
	Moving    []string
	// ArgoNamespace and ArgoName choose among Argo's controllers.
	ArgoNamespace, ArgoName string
	// ConfigMap and ArgoVersion override what is found.
	ConfigMap, ArgoVersion string
	// Installed are the settings of the installation in Namespace, if there is one. They count where Argo's controllers do not tell.
	Installed locate.Argo
	// Image, StorageClass and EtcdEndpoints go into the values.
	Image, StorageClass string
	EtcdEndpoints       []string
	// Extra values are laid over those for the checks, and are not printed.
	Extra []deploy.Values
}

// A Plan is an installation that would do what Argo's controller does.
type Plan struct {
	options Options
	config  *rest.Config
	client  kubernetes.Interface
	own     *kubeclient.Client

	// argo is nil on a cluster that has none.
	argo *argo
	// argoNamespace and configMap name Argo's ConfigMap, and settings is its data.
	argoNamespace, configMap string
	settings                 map[string]string
	instanceID               string
	values                   values

	// Findings are those about Argo's settings.
	Findings checkup.Findings
}

// Prepare finds Argo's controller, and reads its settings. It returns a [ChoiceError] if the options do not pick one.
func Prepare(ctx context.Context, config *rest.Config, o Options) (_ *Plan, err error) {
	p := &Plan{options: o, config: rest.CopyConfig(config)}
	// Each check bounds its own requests. A dry run's warnings would name a pod that nobody asked for.
	p.config.QPS, p.config.WarningHandler = -1, rest.NoWarnings{}
	if p.client, err = kubernetes.NewForConfig(p.config); err != nil {
		return nil, err
	}
	if p.own, err = kubeclient.New(p.config, nil); err != nil {
		return nil, err
	}
	if p.argo, err = p.findArgo(ctx); err != nil {
		return nil, err
	}
	p.argoNamespace = cmp.Or(o.ArgoNamespace, o.Installed.Namespace, o.Namespace)
	p.configMap = cmp.Or(o.ConfigMap, o.Installed.ConfigMap, install.ArgoConfigMap)
	if p.argo != nil {
		p.argoNamespace, p.configMap = cmp.Or(p.argo.Flag("namespace"), p.argo.Namespace), cmp.Or(o.ConfigMap, p.argo.ConfigMap())
	}
	if err := p.readConfigMap(ctx); err != nil {
		return nil, err
	}
	p.chooseValues(ctx)
	return p, nil
}

// expectsConfigMap reports whether the values will name a ConfigMap, which a replica then waits for.
func (p *Plan) expectsConfigMap() bool {
	return p.argo != nil || p.options.ArgoNamespace != "" || p.options.ConfigMap != "" ||
		p.argoNamespace != p.options.Namespace || p.configMap != install.ArgoConfigMap
}

func (p *Plan) readConfigMap(ctx context.Context) error {
	subject := checkup.Subject("ConfigMap", p.argoNamespace, p.configMap)
	switch configMap, err := p.client.CoreV1().ConfigMaps(p.argoNamespace).Get(ctx, p.configMap, metav1.GetOptions{}); {
	case err == nil:
		p.settings = configMap.Data
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return fmt.Errorf("reading %s: %w", subject, err)
	case !p.expectsConfigMap():
	case apierrors.IsNotFound(err):
		p.Findings.Add(checkup.Error, subject, "it does not exist, and the replicas would wait for it",
			"create it, or name the right one with --configmap")
	default:
		p.Findings.Add(checkup.Error, subject, "Argo's settings are unknown, and so is its instanceID: "+err.Error(),
			"run doctor as a user who may read it")
	}
	return nil
}

func (p *Plan) chooseValues(ctx context.Context) {
	o := p.options
	var variables map[string]*string
	if p.argo != nil {
		variables = p.argo.variables()
	}
	settings := preview.Settings(p.settings, variables)
	p.instanceID = settings.InstanceID
	if p.argo != nil {
		var findings checkup.Findings
		p.values, findings = p.argo.equalValues(o.Namespace, settings, p.serviceAccountAnnotations(ctx))
		p.Findings = append(p.Findings, findings...)
		p.values.Argo.Version = p.argoVersion()
	} else {
		p.values.Argo.Version = cmp.Or(o.ArgoVersion, o.Installed.Version)
	}
	if p.expectsConfigMap() {
		p.values.Argo.Namespace, p.values.Argo.ConfigMap = p.argoNamespace, p.configMap
	}
	p.values.Image, p.values.Etcd.StorageClass = o.Image, o.StorageClass
	if len(o.EtcdEndpoints) > 0 {
		p.values.Etcd = etcdValues{Endpoints: o.EtcdEndpoints}
	}
}

func (p *Plan) serviceAccountAnnotations(ctx context.Context) map[string]string {
	name := cmp.Or(p.argo.Pod.ServiceAccountName, "default")
	account, err := p.client.CoreV1().ServiceAccounts(p.argo.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		return account.Annotations
	}
	if !apierrors.IsNotFound(err) {
		p.Findings.Unchecked(checkup.Subject("ServiceAccount", p.argo.Namespace, name), "its annotations", err)
	}
	return nil
}

// A ChoiceError says that the options do not pick one of Argo's controllers.
type ChoiceError struct {
	reason string
	// choices are the flags that would.
	choices []string
}

func (e *ChoiceError) Error() string {
	return strings.Join(append([]string{e.reason}, e.choices...), "\n  ")
}
