//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A projectedFile is one file of a volume whose content comes from the API.
type projectedFile struct {
	path string
	mode *int32
	data []byte
}

// asProjection returns a ConfigMap, Secret or downward API volume as the projected one that it equals, and others as nil.
func asProjection(v corev1.VolumeSource) *corev1.ProjectedVolumeSource {
	var source corev1.VolumeProjection
	var mode *int32
	switch {
	case v.ConfigMap != nil:
		mode, source.ConfigMap = v.ConfigMap.DefaultMode, &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional,
		}
	case v.Secret != nil:
		mode, source.Secret = v.Secret.DefaultMode, &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items, Optional: v.Secret.Optional,
		}
	case v.DownwardAPI != nil:
		mode, source.DownwardAPI = v.DownwardAPI.DefaultMode, &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}
	default:
		return v.Projected
	}
	return &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}, DefaultMode: mode}
}

// project writes a volume's files. Only refreshDownwardAPI brings any up to date afterwards.
func (r *run) project(ctx context.Context, objects *reader, projection *corev1.ProjectedVolumeSource, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, source := range projection.Sources {
		files, err := r.projectedFiles(ctx, objects, source)
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := r.writeProjected(filepath.Join(dir, file.path), file.data,
				fs.FileMode(*cmp.Or(file.mode, projection.DefaultMode))); err != nil {
				return err
			}
		}
	}
	return nil
}

// refreshDownwardAPI rewrites the files of downward API volumes whose labels or annotations have changed.
func (r *run) refreshDownwardAPI(pod *corev1.Pod) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Only volumes that have been made are listed. Once the run is done, they are being removed.
	if !r.state.initialized || r.state.done {
		return nil
	}
	for _, spec := range pod.Spec.Volumes {
		made, mounted := r.volumes[spec.Name]
		if !mounted || spec.DownwardAPI == nil {
			continue
		}
		for _, item := range spec.DownwardAPI.Items {
			if item.FieldRef == nil {
				continue
			}
			path := filepath.Join(made.path, item.Path)
			value, err := podField(pod, "", item.FieldRef.FieldPath)
			if old, _ := os.ReadFile(path); err != nil || string(old) == value {
				continue
			}
			// As on a kubelet, a reader sees either version whole, and a subPath mount keeps the old one.
			mode := fs.FileMode(*cmp.Or(item.Mode, spec.DownwardAPI.DefaultMode))
			if err := cmp.Or(r.writeProjected(path+".new", []byte(value), mode), os.Rename(path+".new", path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) writeProjected(path string, data []byte, mode fs.FileMode) error {
	security := r.pod.Spec.SecurityContext
	if security == nil || security.FSGroup == nil || r.node.Rootless {
		return writeFile(path, data, mode)
	}
	return cmp.Or(writeFile(path, data, mode|0o440), os.Chown(path, 0, int(*security.FSGroup)))
}

func (r *run) projectedFiles(ctx context.Context, objects *reader, source corev1.VolumeProjection) ([]projectedFile, error) {
	switch {
	case source.ConfigMap != nil:
		return keyFiles(ctx, objects, reference{kindConfigMap, source.ConfigMap.Name, isTrue(source.ConfigMap.Optional)}, source.ConfigMap.Items)
	case source.Secret != nil:
		return keyFiles(ctx, objects, reference{kindSecret, source.Secret.Name, isTrue(source.Secret.Optional)}, source.Secret.Items)
	case source.DownwardAPI != nil:
		return r.fieldFiles(source.DownwardAPI.Items)
	case source.ServiceAccountToken != nil:
		token, err := r.requestToken(ctx, source.ServiceAccountToken)
		return []projectedFile{{path: source.ServiceAccountToken.Path, data: []byte(token)}}, err
	}
	return nil, errors.New("the local node does not support this kind of projection")
}

// missingKey is how a kubelet begins to say that a volume lists a key that its object lacks.
var missingKey = map[string]string{
	kindConfigMap: "configmap references non-existent config key: ",
	kindSecret:    "references non-existent secret key: ",
}

func keyFiles(ctx context.Context, objects *reader, ref reference, items []corev1.KeyToPath) (files []projectedFile, err error) {
	data, err := objects.read(ctx, ref)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		for key, value := range data {
			files = append(files, projectedFile{path: key, data: value})
		}
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			files = append(files, projectedFile{path: item.Path, mode: item.Mode, data: value})
		} else if objects.requires(ref) {
			return nil, errors.New(missingKey[ref.kind] + item.Key)
		}
	}
	return files, nil
}

func (r *run) fieldFiles(items []corev1.DownwardAPIVolumeFile) (files []projectedFile, err error) {
	for _, item := range items {
		var value string
		if item.FieldRef != nil {
			value, err = podField(r.pod, "", item.FieldRef.FieldPath)
		} else {
			value, err = resourceField(r.pod, "", item.ResourceFieldRef, r.node.capacity)
		}
		if err != nil {
			return nil, err
		}
		files = append(files, projectedFile{path: item.Path, mode: item.Mode, data: []byte(value)})
	}
	return files, nil
}

// requestToken gets a token that is bound to the pod. The API server makes the default one last a year.
func (r *run) requestToken(ctx context.Context, source *corev1.ServiceAccountTokenProjection) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: r.pod.Name, UID: r.pod.UID},
	}}
	if source.Audience != "" {
		request.Spec.Audiences = []string{source.Audience}
	}
	reply, err := r.node.client.CoreV1().ServiceAccounts(r.pod.Namespace).CreateToken(ctx,
		r.pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	return reply.Status.Token, err
}
