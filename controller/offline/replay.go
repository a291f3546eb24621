package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/controller/internal/config"
	"oarlock.dev/oarlock/controller/internal/offline/records"
	"oarlock.dev/oarlock/controller/internal/offline/replay"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/store"
	"oarlock.dev/oarlock/internal/argocontroller"
	"oarlock.dev/oarlock/internal/argoversion"
)

// Verdict is what a replay says of one workflow.
type Verdict = replay.Verdict

// Difference is one thing that Oarlock would have done otherwise than a record shows.
type Difference = replay.Difference

// A Record is one finished workflow, ready to be replayed.
type Record struct {
	record  records.Record
	cfg     *config.Config
	present runner.Objects
}

// Replay decides the workflow again.
func (r Record) Replay() Verdict { return replay.Judge(r.record, r.cfg, r.present) }

// AsTest returns, as YAML, a test that repeats the workflow's run, together with all that it needs.
func (r Record) AsTest(argoVersion string) ([]byte, error) {
	return replay.AsTest(r.record, r.cfg, r.present, argoVersion)
}

// A Replayer finds finished workflows, and visits them one at a time. It keeps none.
type Replayer struct {
	ArgoVersion string
	// ArgoNamespace and ConfigMap name Argo's ConfigMap. If ConfigMap is empty, it is found by its usual name, or by what
	// Argo's controller says.
	ArgoNamespace, ConfigMap string
	// Only the workflows count that have Namespace and Name, that Selector matches, and that finished after Since. Each may be zero.
	Namespace, Name, Selector string
	Since                     time.Time
	// Database is HOST:PORT, in place of the address in Argo's ConfigMap. It may be empty.
	Database string
	// Warn, if not nil, is told of what makes a replay less exact.
	Warn func(text string)
}

func (r Replayer) read(data map[string]string) (*config.Config, records.Filter, error) {
	rules, errVersion := argoversion.Parse(r.ArgoVersion)
	selector, errSelector := labels.Parse(r.Selector)
	cfg, errSettings := runner.NewConfig(data, rules, r.ArgoNamespace)
	if errSettings != nil {
		errSettings = fmt.Errorf("reading Argo's ConfigMap: %w", errSettings)
	}
	return cfg, records.Filter{Namespace: r.Namespace, Name: r.Name, Selector: selector, Since: r.Since}, errors.Join(errVersion, errSelector, errSettings)
}

// Files visits the workflows in some files, which may also hold their pods, templates and ConfigMaps. It opens each more than once.
func (r Replayer) Files(names []string, open func(name string) (io.ReadCloser, error), visit func(Record)) error {
	files, err := records.OpenFiles(names, open)
	if err != nil {
		return err
	}
	settings, err := files.Objects.ArgoConfigMap(r.ConfigMap)
	if err != nil {
		return err
	}
	cfg, filter, err := r.read(settings.Data)
	if err != nil {
		return err
	}
	return files.Each(filter, func(record records.Record) { visit(Record{record, cfg, &files.Objects}) })
}

// Cluster visits a cluster's finished workflows or, if archived is set, those in its archive. It only reads, with the
// caller's permissions.
func (r Replayer) Cluster(ctx context.Context, cluster *rest.Config, archived bool, visit func(Record)) error {
	kube, err := store.NewCommandKube(cluster)
	if err != nil {
		return err
	}
	name := cmp.Or(r.ConfigMap, argocontroller.FindConfigMap(ctx, kube.Core(), r.ArgoNamespace))
	var data map[string]string
	switch configMap, err := kube.GetConfigMap(ctx, r.ArgoNamespace, name); {
	case err == nil:
		data = configMap.Data
	case archived || r.ConfigMap != "" || !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return fmt.Errorf("reading Argo's ConfigMap: %w", err)
	case r.Warn != nil:
		r.Warn("pods are built without Argo's settings, and may differ for that alone: " + err.Error())
	}
	source := &records.Cluster{Kube: kube, Database: r.Database}
	if source.Config, source.Filter, err = r.read(data); err != nil {
		return err
	}
	if err := source.Open(ctx); err != nil {
		return err
	}
	defer source.Close()
	each := source.Each
	if archived {
		each = source.EachArchived
	}
	return each(func(record records.Record) { visit(Record{record, source.Config, source}) })
}
