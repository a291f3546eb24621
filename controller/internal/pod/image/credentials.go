package image

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"oarlock.dev/oarlock/controller/internal/pod"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// login is one entry of a pull secret.
type login struct {
	// scope is a registry's host, perhaps with wildcards, a scheme or a path.
	scope string
	auth  authn.AuthConfig
}

type secretReader struct{ core *kubeclient.Client }

// logins returns the entries of the pull secrets of a pod and of its service account. It skips a secret that is
// missing, or that the controller may not read, since the image may be public.
func (s secretReader) logins(ctx context.Context, key pod.ImageKey) ([]login, error) {
	names := strings.Split(key.PullSecrets, ",")
	if validName(key.ServiceAccount) {
		account, err := s.core.ServiceAccounts(key.Namespace).Get(ctx, key.ServiceAccount, metav1.GetOptions{})
		if err == nil {
			for _, ref := range account.ImagePullSecrets {
				names = append(names, ref.Name)
			}
		} else if !unreadable(err) {
			return nil, fmt.Errorf("reading service account %s: %w", key.ServiceAccount, err)
		}
	}
	var logins []login
	for i, name := range names {
		if !validName(name) || slices.Contains(names[:i], name) {
			continue
		}
		secret, err := s.core.Secrets(key.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			logins = append(logins, loginsIn(secret)...)
		} else if !unreadable(err) {
			return nil, fmt.Errorf("reading pull secret %s: %w", name, err)
		}
	}
	return logins, nil
}

func validName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
func unreadable(err error) bool  { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// loginsIn ignores what is not a well-formed pull secret, as the kubelet does.
func loginsIn(secret *corev1.Secret) []login {
	var file struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	switch secret.Type {
	case corev1.SecretTypeDockerConfigJson:
		_ = json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &file)
	case corev1.SecretTypeDockercfg:
		_ = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &file.Auths)
	}
	var logins []login
	for _, scope := range slices.Sorted(maps.Keys(file.Auths)) {
		logins = append(logins, login{scope, file.Auths[scope]})
	}
	return logins
}

// suitable returns the logins that may be sent to a repository, the most specific first.
func suitable(logins []login, repository name.Repository) []authn.Authenticator {
	logins = slices.DeleteFunc(slices.Clone(logins), func(l login) bool { return !covers(l.scope, repository) })
	slices.SortStableFunc(logins, func(a, b login) int { return cmp.Compare(len(b.scope), len(a.scope)) })
	var auths []authn.Authenticator
	for _, l := range logins {
		auths = append(auths, authn.FromConfig(l.auth))
	}
	return auths
}

// covers reports whether a login's scope includes a repository. As for the kubelet, a wildcard stands for one label of
// the host name, and a path is a prefix.
func covers(scope string, repository name.Repository) bool {
	host, prefix, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(scope, "https://"), "http://"), "/")
	for _, apiVersion := range []string{"v1/", "v2/"} {
		if rest, ok := strings.CutPrefix(prefix+"/", apiVersion); ok {
			prefix = strings.TrimSuffix(rest, "/")
		}
	}
	if host == "docker.io" {
		host = name.DefaultRegistry
	}
	labels := strings.NewReplacer(".", "/", ":", "/:")
	matched, _ := path.Match(labels.Replace(host), labels.Replace(repository.RegistryStr()))
	return (matched || host == repository.RegistryStr()) && strings.HasPrefix(repository.RepositoryStr(), prefix)
}
