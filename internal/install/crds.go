package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/internal/backoff"
	"oarlock.dev/oarlock/internal/kubeclient"
)

const (
	crdGroup, crdResource = "apiextensions.k8s.io", "customresourcedefinitions"
	crdTimeout            = time.Minute
)

// CreateMissingCRDs creates each CRD that the cluster lacks from its file, NAME.yaml. It changes none that is there.
// It tries until it succeeds or ctx ends.
func CreateMissingCRDs(ctx context.Context, cluster *rest.Config, files fs.FS, log *slog.Logger) {
	backoff.Exponential{First: time.Second, Max: time.Minute}.Retry(ctx, func() bool {
		err := createMissingCRDs(ctx, cluster, files, log)
		if err != nil && ctx.Err() == nil {
			log.Warn("The missing CRDs could not be created, and will be tried again", "error", err)
		}
		return err == nil
	})
}

func createMissingCRDs(ctx context.Context, cluster *rest.Config, files fs.FS, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, crdTimeout)
	defer cancel()
	connection, err := rest.HTTPClientFor(cluster)
	if err != nil {
		return err
	}
	client, err := kubeclient.ForGroup(cluster, connection, schema.GroupVersion{Group: crdGroup, Version: "v1"}, runtime.ContentTypeJSON)
	if err != nil {
		return err
	}
	entries, err := fs.ReadDir(files, ".")
	faults := []error{err}
	for _, entry := range entries {
		name, isCRD := strings.CutSuffix(entry.Name(), ".yaml")
		if !isCRD {
			continue
		}
		_, err := client.Get().Resource(crdResource).Name(name).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			if err = createCRD(ctx, client, files, entry.Name()); err == nil {
				log.Info("Created a CRD that the cluster lacked", "name", name)
			}
		}
		// Replicas start together, so another may have been first.
		if err != nil && !apierrors.IsAlreadyExists(err) {
			faults = append(faults, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(faults...)
}

func createCRD(ctx context.Context, client rest.Interface, files fs.FS, file string) error {
	text, err := fs.ReadFile(files, file)
	if err != nil {
		return err
	}
	return client.Post().Resource(crdResource).SetHeader("Content-Type", runtime.ContentTypeYAML).Body(text).Do(ctx).Error()
}
