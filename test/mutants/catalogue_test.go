package mutants

const (
	operator = "controller/internal/operator/"
	locks    = "controller/internal/locks/"
	store    = "controller/internal/store/"
)

var mutants = []mutant{
	{safeguard: "the conditional write", edits: []edit{{operator + "commit.go", `stored, err := p.API.PutWorkflow(`, `
		if latest, err := p.API.Get(ctx, store.Workflows, p.key.Namespace, p.key.Name); err == nil {
			p.loaded.doc.Workflow.ResourceVersion = latest.ResourceVersion
			encoding, _ = p.loaded.doc.Encode()
		}
		stored, err := p.API.PutWorkflow(`}}},
	{safeguard: "the stamp before a first effect", edits: []edit{{operator + "commit.go", `!p.isStamped() && `, `false && `}}},
	{safeguard: "heeding a later owner's stamp", edits: []edit{{operator + "snapshot.go", `if !suspect {`, `if true {`}}},
	{safeguard: "the gate", edits: []edit{{operator + "start.go", `p.Spec.SchedulingGates = append(`, `_ = append(`}}},
	{safeguard: "the UID in a pod's patch", edits: []edit{{store + "patch.go", "`json:\"uid\"`", "`json:\"-\"`"}}},
	{safeguard: "the UID in a pod's deletion", edits: []edit{{store + "kube.go", `metav1.Preconditions{UID: &p.UID}`, `metav1.Preconditions{}`}}},
	{safeguard: "the finalizer", edits: []edit{
		{operator + "start.go", `p.Finalizers = append(`, `_ = append(`},
		{operator + "start.go", `case !held(p):`, `case false:`},
		{operator + "settlement.go", `if held(p) || stays`, `if stays`},
	}},
	{safeguard: "read-your-writes", edits: []edit{{operator + "commit.go", `p.remember(stored)`, ``}}},
	{safeguard: "consistent lists", edits: []edit{{"controller/internal/host/informer.go", `metav1.ListOptions{LabelSelector:`, `metav1.ListOptions{ResourceVersion: "0", LabelSelector:`}}},
	{safeguard: "the lease deadline", edits: []edit{{"lease/session.go", `return time.Until(s.deadline)`, `return time.Hour`}}},
	{
		// In a bubble the deadline's timer is never late, and has cancelled the request before this is reached.
		safeguard: "the deadline's check on each write", test: "./controller/internal/replica TestARetryPastTheLeaseIsRefused",
		edits: []edit{{"controller/internal/replica/transport.go", `&& !live()`, `&& !live() && false`}},
	},
	{safeguard: "the condition on a grant", edits: []edit{{locks + "account.go", `bound > 0 {`, `bound < 0 {`}}},
	{safeguard: "no grant until a wiped etcd is restored", edits: []edit{{locks + "acquire.go", `x.unrestored < 0 && `, ``}}},
	{safeguard: "a permit lasts until its pod exits", edits: []edit{{operator + "occupancy.go", `|| !pod.Live(p)`, `|| !pod.Live(p) || !gated(p)`}}},
	{safeguard: "the hold on a slot's workflow", edits: []edit{{"controller/internal/cron/pass.go", `wf.Labels[api.LabelHeld] =`, `_ =`}}},
}
