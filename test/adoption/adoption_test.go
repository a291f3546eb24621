package adoption

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/test/internal/invariants"
	"oarlock.dev/oarlock/test/internal/rig"
)

// slack allows for what else runs on the node, when two waits are compared.
const slack = 5 * time.Second

// A trial is three busy namespaces, and the spans of time in which some of them were not being moved.
type trial struct {
	a, b, c *team
	// values are Oarlock's, as doctor printed them.
	values string
	spans  []span
}

type span struct {
	what       string
	from, to   time.Time
	bystanders []*team
}

// during records a span. The bystanders must be held up no longer than by a restart.
func (tr *trial) during(what string, do func(), bystanders ...*team) {
	from := time.Now()
	do()
	tr.spans = append(tr.spans, span{what, from, time.Now().Add(2 * *every), bystanders})
}

// longestWait fails the test if no bystander waited at all, since the span would then show nothing.
func (s span) longestWait(t *testing.T) time.Duration {
	var waits []time.Duration
	for _, tm := range s.bystanders {
		waits = append(waits, tm.waitsIn(s.from, s.to)...)
	}
	if len(waits) == 0 {
		t.Errorf("no wait was seen in %s", s.what)
		return 0
	}
	t.Logf("the longest of %d waits outside the move, in %s: %s", len(waits), s.what, slices.Max(waits))
	return slices.Max(waits)
}

// expectOwners checks who starts the new workflows of a, b and c.
func (tr *trial) expectOwners(t *testing.T, byOarlock ...bool) {
	t.Helper()
	for i, tm := range []*team{tr.a, tr.b, tr.c} {
		if got := tm.byOarlock(); got != byOarlock[i] {
			t.Fatalf("that Oarlock runs new workflows in %s is %t", tm.Name, got)
		}
	}
}

func TestBusyNamespacesMoveAndReturn(t *testing.T) {
	if cluster == nil {
		t.Skip("`make adoption` runs this")
	}
	installArgo(t)
	tr := &trial{a: newTeam(t), b: newTeam(t), c: newTeam(t)}
	teams := []*team{tr.a, tr.b, tr.c}
	tr.a.startLong("throughout")
	// Argo alone loses a scheduled time that falls in a restart.
	awaitSecond(5, 35)
	tr.during("a restart", func() {
		cluster.Run(t, "kubectl", "-n", "argo", "delete", "pod", "-l", argoPods)
		tr.expectOwners(t, false, false, false)
	}, teams...)
	restart := tr.spans[0]
	tr.spans = nil

	oarlock(t, "doctor")
	tr.values = save(t, "--values")
	upgradeOarlock(t, tr.values)
	time.Sleep(time.Until(restart.to.Add(30 * time.Second)))
	steady := span{"no restart", restart.to, time.Now(), teams}
	tr.followTheGuide(t)
	tr.killInMidMove(t)
	tr.declare(t)
	tr.release(t)

	awaitSecond(20, 40)
	lastSlot := time.Now().Truncate(time.Minute)
	for _, tm := range teams {
		tm.stopLoad()
		cluster.Run(t, "kubectl", "-n", tm.Name, "patch", "cronworkflow", "cron", "--type", "merge", "-p", `{"spec": {"suspend": true}}`)
	}
	for _, tm := range teams {
		tm.expectAllOnce(t, lastSlot)
	}
	// Argo puts a reconcile off for up to 10 s, and a restart may come at the end of that.
	bound := steady.longestWait(t) + restart.longestWait(t)
	for _, s := range tr.spans {
		if s.longestWait(t) > bound+slack {
			t.Errorf("in %s, that is longer than a restart explains", s.what)
		}
	}
}

// awaitSecond waits until the clock's second hand is in a range.
func awaitSecond(from, to int) {
	for time.Now().Second() < from || time.Now().Second() > to {
		time.Sleep(100 * time.Millisecond)
	}
}

func (tr *trial) followTheGuide(t *testing.T) {
	awaitShards(t, "Waiting: Argo's controller may be running")
	// A rollout finishes although the replicas are waiting.
	upgradeOarlock(t, tr.values, "--set", "args={--loglevel=info}")
	tr.expectOwners(t, false, false, false)

	tr.during("adopt one", func() { oarlock(t, "adopt", tr.a.Name) }, tr.b, tr.c)
	tr.expectOwners(t, true, false, false)
	if list := served(t, "/api/v1/workflows/"+tr.a.Name); !strings.Contains(list, `"throughout"`) {
		t.Errorf("Argo Server does not show an adopted namespace: %.300s", list)
	}
	// An upgrade of Argo with its old values leaves the filter there.
	upgradeArgo(t)
	tr.during("adopt the rest", func() { oarlock(t, "adopt", "--all") }, tr.a)
	tr.expectOwners(t, true, true, true)
	tr.b.startLong("begun")
	time.Sleep(2 * *every)

	tr.during("return all", func() { oarlock(t, "return", "--all") }, tr.a, tr.b, tr.c)
	tr.expectOwners(t, false, false, false)
	oarlock(t, "shards")
	tr.a.finishLong(t, "throughout")
	tr.b.finishLong(t, "begun")
	tr.during("the end of the return", func() { oarlock(t, "return", "--all", "--wait") }, tr.a, tr.b, tr.c)
	for _, tm := range []*team{tr.a, tr.b, tr.c} {
		tm.ExpectHandedBack()
	}
}

// interrupt kills a command once `oarlock shards` says something, and then calls more.
func interrupt(t *testing.T, words string, more func(), args ...string) {
	t.Helper()
	command := cluster.Command(t, rig.InRepository("bin/oarlock"), args...)
	rig.Check(t, command.Start())
	awaitShards(t, words)
	_ = command.Process.Kill() // It may have finished.
	_ = command.Wait()
	more()
	oarlock(t, args...)
}

func (tr *trial) killInMidMove(t *testing.T) {
	filter := func() { kill(t, "argo", argoPods, "oarlock-filter") }
	argo := func() { kill(t, "argo", argoPods, "controller") }
	replicas := func() { kill(t, "oarlock", replicaPods, "controller") }
	tr.c.startLong("through-kills")

	// Near the minute the filter puts its restart off, so these two kills come in mid-move, and cost Argo a scheduled time.
	awaitSecond(52, 56)
	tr.during("adopt, with the filter killed", func() {
		interrupt(t, "Adopting: "+tr.a.Name, func() { awaitSecond(59, 59); filter() }, "adopt", tr.a.Name)
	}, tr.b, tr.c)
	tr.expectOwners(t, true, false, false)
	awaitSecond(52, 56)
	tr.during("adopt, with Argo killed", func() {
		interrupt(t, "Adopting: "+tr.b.Name, func() { awaitSecond(59, 59); argo() }, "adopt", tr.b.Name)
	}, tr.a, tr.c)
	tr.during("adopt, with the replicas killed", func() { interrupt(t, "Adopting: ", replicas, "adopt", "--all") }, tr.a, tr.b)
	tr.expectOwners(t, true, true, true)

	tr.during("return, with the filter killed", func() { interrupt(t, "Returning: "+tr.a.Name, filter, "return", tr.a.Name) }, tr.b, tr.c)
	tr.expectOwners(t, false, true, true)
	tr.during("return, with Argo killed", func() { interrupt(t, tr.b.Name, argo, "return", tr.b.Name) }, tr.c)
	interrupt(t, "Returning: all", replicas, "return", "--all")
	tr.expectOwners(t, false, false, false)
	tr.c.finishLong(t, "through-kills")
	oarlock(t, "return", "--all", "--wait")
}

// declare moves a namespace by Helm values alone, and leaves the filter out twice.
func (tr *trial) declare(t *testing.T) {
	guide, err := os.ReadFile(rig.InRepository("docs/how-to/migrate.md"))
	rig.Check(t, err)
	removal := string(regexp.MustCompile(`--patch '([^']*)'`).FindSubmatch(guide)[1])
	upgradeOarlock(t, tr.values, "--set", "argo.keepFilter=false")
	awaitSecond(10, 30)
	rig.Await(t, "the filter's removal", func() bool {
		return cluster.Command(t, "kubectl", "-n", "argo", "patch", argoDeployment, "-p", removal).Run() == nil
	})
	upgradeOarlock(t, tr.values, "--set", "adopt={"+tr.a.Name+"}")
	awaitShards(t, "Waiting: Argo's controller has no filter")
	tr.expectOwners(t, false, false, false)

	filterValues := save(t, "--filter-values", "--image", image)
	tr.during("a declared adoption", func() {
		upgradeArgo(t, "--values", filterValues)
		awaitShards(t, "Oarlock: "+tr.a.Name)
	}, tr.b, tr.c)
	tr.expectOwners(t, true, false, false)
	tr.a.startLong("declared")

	output, err := cluster.Command(t, "helm", helmArgo("--reset-values")...).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "filter") {
		t.Fatalf("an upgrade of Argo that leaves the filter out: %v\n%s", err, output)
	}
	tr.expectOwners(t, true, false, false)

	// With no policy to refuse it, Argo starts without its filter. Oarlock stops until the filter is back.
	upgradeOarlock(t, tr.values, "--set", "adopt={"+tr.a.Name+"}", "--set", "argo.keepFilter=false")
	awaitSecond(10, 30)
	upgradeArgo(t, "--reset-values")
	awaitShards(t, "Waiting: Argo's controller has no filter")
	tr.expectOwners(t, false, false, false)
	if why := oarlock(t, "why", "-n", tr.a.Name, "declared"); !strings.Contains(why, "has no filter") {
		t.Error("`oarlock why` does not name the filter")
	}
	upgradeArgo(t, "--values", filterValues)
	oarlock(t, "adopt", tr.a.Name)
	tr.expectOwners(t, true, false, false)
	tr.a.finishLong(t, "declared")
}

// release uninstalls Oarlock while it has a step running and a workflow suspended.
func (tr *trial) release(t *testing.T) {
	upgradeOarlock(t, tr.values)
	oarlock(t, "adopt", "--all")
	tr.a.startLong("released")
	suspended := tr.b.Create(tr.b.twoSteps("suspended", "suspend: true", ""))
	tr.b.Await(suspended, "an owner", func(wf invariants.Workflow) bool { return wf.Labels[api.LabelShard] != "" })

	uninstall := cluster.Command(t, "helm", "uninstall", "oarlock", "-n", "oarlock")
	uninstall.Stderr = t.Output()
	tr.during("release", func() {
		rig.Check(t, uninstall.Start())
		awaitShards(t, "Oarlock is finishing")
		tr.expectOwners(t, false, false, false)
		tr.a.finishLong(t, "released")
		rig.Check(t, uninstall.Wait())
		tr.expectOwners(t, false, false, false)
	}, tr.a, tr.b, tr.c)
	cluster.Run(t, "kubectl", "-n", tr.b.Name, "patch", "workflow", suspended, "--type", "merge", "-p", `{"spec": {"suspend": null}}`)
	for _, tm := range []*team{tr.a, tr.b, tr.c} {
		tm.ExpectHandedBack()
	}
}
