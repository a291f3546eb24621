package controller

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/replica"
	"oarlock.dev/oarlock/internal/etcdtest"
	"oarlock.dev/oarlock/internal/install"
)

func TestReplicasShareTheShardsAndHandThemOver(t *testing.T) {
	w := newWorld(t)
	// A replica does not wait long to vacate a Lease, and this machine may be busy.
	patient := onLeases(func(r *http.Request) *http.Request {
		if r.Method == http.MethodPatch {
			return r.WithContext(context.WithoutCancel(r.Context()))
		}
		return r
	})
	a, b, c := w.start("a", patient), w.start("b", patient), w.start("c", patient)
	before := w.awaitShares(a, b, c)
	w.await("gossip", func() bool { return len(a.status().Peers) == 3 })

	a.stop()
	for i, owner := range w.awaitShares(b, c) {
		if moved := before[i].Replica == "a"; moved != (owner.Epoch > before[i].Epoch) {
			t.Errorf("shard %d went from %+v to %+v", i, before[i], owner)
		}
	}
	b.stop()
	c.stop()
	for _, owner := range w.owners() {
		if owner.Replica != "" || owner.Epoch == 0 {
			t.Errorf("after all have left: %+v", owner)
		}
	}
}

func TestAWipedEtcdCostsAPause(t *testing.T) {
	w := newWorld(t)
	a, b := w.start("a"), w.start("b")
	before := w.awaitShares(a, b)

	w.etcd.Stop()
	a.awaitWaiting("no session in etcd")
	b.awaitWaiting("no session in etcd")
	if working := slices.Concat(a.status().Working, b.status().Working); len(working) > 0 {
		t.Errorf("shards %v are worked without a lease", working)
	}
	w.etcd.StartEmpty()
	for i, owner := range w.awaitShares(a, b) {
		if owner.Epoch <= before[i].Epoch {
			t.Errorf("shard %d went from epoch %d to %d", i, before[i].Epoch, owner.Epoch)
		}
	}
}

func TestShardsGetAnOwnerWhileTheAPIServerIsSlow(t *testing.T) {
	w := newWorld(t)
	w.awaitShares(w.start("a", onLeases(func(r *http.Request) *http.Request {
		time.Sleep(1600 * time.Millisecond) // Two of these outlast a call's first time-out.
		return r
	})))
}

func TestSlowRenewalsCostWorkersUntilTheyAreQuickAgain(t *testing.T) {
	w := newWorld(t)
	var delay atomic.Int64
	delay.Store(int64(600 * time.Millisecond))
	a := w.start("a", w.withMetrics, func(o *Options) { o.Workers = 4 }, onLeases(func(r *http.Request) *http.Request {
		if r.Method == http.MethodPatch {
			time.Sleep(time.Duration(delay.Load()))
		}
		return r
	}))
	w.await("fewer workers", a.reports("oarlock_workers_limit 2"))
	delay.Store(0)
	w.await("all workers", a.reports("oarlock_workers_limit 4"))
}

func TestStartUpNamesAllThatIsMissingAndKeepsTrying(t *testing.T) {
	w := newWorld(t)
	roles := w.admin.RbacV1().Roles(install.DefaultNamespace)
	role, err := roles.Get(t.Context(), install.ServiceAccount, metav1.GetOptions{})
	must(t, err)
	granted := role.Rules
	role.Rules = slices.DeleteFunc(slices.Clone(granted), func(r rbacv1.PolicyRule) bool { return r.Resources[0] == "secrets" })
	role, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	must(t, err)
	w.etcd.Stop()

	a := w.start("a")
	a.awaitWaiting("missing rights: create secrets in namespace oarlock", "etcd at unix://", "no such file")

	role.Rules = granted
	_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	must(t, err)
	w.etcd.StartEmpty()
	w.awaitShares(a)
}

func TestATermEndsWhenTheNextBegins(t *testing.T) {
	w := newWorld(t)
	leases := w.admin.CoordinationV1().Leases(install.DefaultNamespace)
	unchanged := func(context.Context) (bool, error) { return true, nil }
	a := &replica.Epochs{Leases: leases, Replica: "a", ModeUnchanged: unchanged}
	b := &replica.Epochs{Leases: leases, Replica: "b", ModeUnchanged: unchanged}
	take := func(epochs *replica.Epochs) replica.TermID {
		term, err := epochs.Take(t.Context(), 3)
		must(t, err)
		return term
	}
	check := func(term replica.TermID, want bool) {
		t.Helper()
		if current, err := a.Current(t.Context(), term); current != want || err != nil {
			t.Errorf("is %+v current? got %v, %v", term, current, err)
		}
	}

	first := take(a)
	check(first, true)
	second := take(b)
	check(first, false)
	if err := a.Vacate(t.Context(), first); err == nil || w.owners()[3].Replica != "b" || second.Epoch != first.Epoch+1 {
		t.Errorf("after %+v vacated late (%v): %+v", first, err, w.owners()[3])
	}

	must(t, leases.Delete(t.Context(), install.LeaseName(3), metav1.DeleteOptions{}))
	check(second, false)
	take(b) // The same epoch as the first, in another Lease.
	check(first, false)
}

func TestMissingCRDsAreNamed(t *testing.T) {
	err := checkCRDs([]string{"workflowtemplates"}, Options{ManagedNamespace: "team"}.permissions())
	want := "missing CRDs: workflows.argoproj.io, cronworkflows.argoproj.io, workflowtaskresults.argoproj.io"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAReplicaWithAnotherShardCountRefusesToStart(t *testing.T) {
	options := newWorld(t).options("a")
	options.Shards = 8
	if err := Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), "has 8, but ConfigMap oarlock/oarlock records 16") {
		t.Errorf("got %v", err)
	}
}

func TestOarlockAndArgoNeverWorkTogether(t *testing.T) {
	w := newWorld(t)
	leases := w.admin.CoordinationV1().Leases(install.DefaultNamespace)
	_, err := leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: install.ArgoLeaseName("")}},
		metav1.CreateOptions{})
	must(t, err)
	argoRenews := func() {
		patch := `{"spec": {"holderIdentity": "argo-0", "leaseDurationSeconds": 3, "renewTime": "` +
			time.Now().Format(metav1.RFC3339Micro) + `"}}`
		_, err := leases.Patch(t.Context(), install.ArgoLeaseName(""), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		must(t, err)
	}

	argoRenews()
	a := w.start("a")
	// For longer than the Lease lasts.
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		argoRenews()
	}
	a.awaitWaiting(`"argo-0" holds Lease workflow-controller`)
	if owner := w.owners()[0]; owner.Epoch != 0 {
		t.Fatalf("beside a live Argo: %+v", owner)
	}
	w.awaitShares(a) // Argo has stopped renewing.

	argoRenews()
	a.awaitWaiting(`"argo-0" holds Lease workflow-controller`)
	if working := a.status().Working; len(working) > 0 {
		t.Errorf("shards %v are worked beside Argo", working)
	}
}

func TestAnEtcdUserNeedsOnlyTheInstallationsPrefix(t *testing.T) {
	w := newWorld(t)
	admin, ctx := w.etcd.Client(), t.Context()
	do := func(_ any, err error) { must(t, err) }
	for _, user := range []string{"root", "replica"} {
		do(admin.UserAdd(ctx, user, "secret"))
		do(admin.RoleAdd(ctx, user))
		do(admin.UserGrantRole(ctx, user, user))
	}
	do(admin.RoleGrantPermission(ctx, "replica", "/team/", clientv3.GetPrefixRangeEnd("/team/"),
		clientv3.PermissionType(clientv3.PermReadWrite)))
	do(admin.AuthEnable(ctx))

	password := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(password, []byte("wrong"), 0o600))
	a := w.start("a", func(o *Options) { o.Etcd.Prefix, o.Etcd.User, o.Etcd.PasswordFile = "/team", "replica", password })
	a.awaitWaiting("authentication failed")
	must(t, os.WriteFile(password, []byte("secret\n"), 0o600))
	w.awaitShares(a)
}

func TestTheSharedCertificateAdmitsReplicasAndNobodyElse(t *testing.T) {
	w := newWorld(t)
	address := freeAddress(t)
	secure := func(o *Options) { o.Etcd = EtcdOptions{Endpoints: []string{"https://" + address}, AutoTLS: true} }
	a := w.start("a", secure)
	a.awaitWaiting("connection refused")

	files := w.mount(install.EtcdSecret)
	etcdtest.Start(t, etcdtest.MutualTLS(address, files+"/ca.crt", files+"/tls.crt", files+"/tls.key"))
	withFiles := w.start("files", secure, func(o *Options) {
		o.Etcd.AutoTLS, o.Etcd.CAFile, o.Etcd.CertFile, o.Etcd.KeyFile = false, files+"/ca.crt", files+"/tls.crt", files+"/tls.key"
	})
	stranger := w.start("stranger", secure, func(o *Options) { o.Etcd.AutoTLS, o.Etcd.CAFile = false, files+"/ca.crt" })
	w.awaitShares(a, withFiles)
	stranger.awaitWaiting("etcd at https://")
}
