package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oarlock.dev/oarlock/deploy/local/internal/bucket"
)

// StoreSecret holds the keys of the cluster's artifact store. Every pod finds it, whatever its namespace.
const StoreSecret = "oarlock-local-artifacts"

// startStore serves the artifact store on loopback. Workflows record its port, so a reopened folder asks for the same.
func (c *Cluster) startStore() (err error) {
	if c.bucket, err = bucket.Open(c.folder.state("artifacts")); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.storeAddress())
	if err != nil {
		listener, err = net.Listen("tcp", loopback+":0")
	}
	if err != nil {
		return fmt.Errorf("serve the artifact store: %w", err)
	}
	c.folder.StorePort, c.folder.StoreKey = listener.Addr().(*net.TCPAddr).Port, cmp.Or(c.folder.StoreKey, rand.Text())
	c.store = &http.Server{Handler: c.bucket.Handler(c.folder.StoreKey), ReadHeaderTimeout: time.Minute}
	go func() { _ = c.store.Serve(listener) }() // It ends with stopStore.
	return nil
}

func (c *Cluster) stopStore() (err error) {
	if c.store != nil {
		err = c.store.Close()
	}
	if c.bucket != nil {
		err = errors.Join(err, c.bucket.Close())
	}
	return err
}

func (c *Cluster) storeAddress() string {
	return net.JoinHostPort(loopback, strconv.Itoa(c.folder.StorePort))
}

// repository is the replicas' default.
func (c *Cluster) repository() string {
	return fmt.Sprintf(`{"s3": {"endpoint": %q, "insecure": true, "region": "us-east-1", "bucket": %q,`+
		` "keyFormat": "{{workflow.namespace}}/{{workflow.name}}/{{pod.name}}",`+
		` "accessKeySecret": {"name": %[3]q, "key": "key"}, "secretKeySecret": {"name": %[3]q, "key": "key"}}}`,
		c.storeAddress(), bucket.Name, StoreSecret)
}

func (c *Cluster) storeSecret() map[string][]byte {
	return map[string][]byte{"key": []byte(c.folder.StoreKey)}
}

// ArtifactURL returns the address of the artifact store's bucket.
func (c *Cluster) ArtifactURL() string { return "http://" + c.storeAddress() + "/" + bucket.Name }

// ArtifactKeys returns the keys with a prefix in the cluster's artifact store, in order.
func (c *Cluster) ArtifactKeys(prefix string) ([]string, error) { return c.bucket.Keys(prefix) }

// OpenArtifact opens an object of the cluster's artifact store.
func (c *Cluster) OpenArtifact(key string) (*os.File, error) { return c.bucket.Get(key) }

// equipDefaultNamespace lets Argo Server read the artifacts of that namespace, and its resource templates do anything.
func (c *Cluster) equipDefaultNamespace(ctx context.Context) error {
	_, errSecret := c.client.CoreV1().Secrets(metav1.NamespaceDefault).Create(ctx,
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: StoreSecret}, Data: c.storeSecret()}, metav1.CreateOptions{})
	_, errBinding := c.client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "oarlock-up"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: "default"}},
	}, metav1.CreateOptions{})
	for _, err := range []error{errSecret, errBinding} {
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
