package testrun

import (
	"cmp"
	"slices"
	"time"

	"oarlock.dev/oarlock/controller/api"
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/internal/offline/runner"
	"oarlock.dev/oarlock/controller/internal/offline/testspec"
	"oarlock.dev/oarlock/controller/manifest"
)

const root testspec.Path = "spec"

// A Test is one that has been read from a file.
type Test struct {
	*testspec.Test
	doc manifest.Document
}

// Parse returns nil if there is any problem.
func Parse(doc manifest.Document) (*Test, manifest.Problems) {
	parsed, problems := testspec.Parse(doc.JSON)
	t := &Test{parsed, doc}
	if problems != nil {
		return nil, t.locate(problems)
	}
	return t, nil
}

// Problem returns a problem at a field of the test, such as spec.files[0].
func (t *Test) Problem(path, cause string) manifest.Problem { return t.doc.Problem(path, cause) }

func (t *Test) locate(problems testspec.Problems) (located manifest.Problems) {
	for _, p := range problems {
		located = append(located, t.Problem(string(p.Path), p.Cause))
	}
	slices.SortStableFunc(located, func(a, b manifest.Problem) int { return a.Line - b.Line })
	return located
}

// Options apply to many tests.
type Options struct {
	// ArgoVersion is for the tests that name none.
	ArgoVersion string
	// Coverage, if not nil, is told what each test reaches.
	Coverage *catalog.Coverage
}

// A Result is what came of a test. It has passed if it has no problem, and its snapshot is as stored.
type Result struct {
	Problems manifest.Problems
	// BadInput says that the test or its files are at fault, and not what the workflow did.
	BadInput bool
	// Workflows are as they ended, and Now is the virtual time of that.
	Workflows []*api.Workflow
	Now       time.Time
	// Snapshot is set if the test asks for one, and has run to its end.
	Snapshot string
}

// A trial is one run of a test.
type trial struct {
	*testspec.Spec
	cluster *runner.Cluster
	mocks   *mocks
	actions actions
	// pending are the submissions whose time has yet to come, and schedules those that are CronWorkflows.
	submissions, pending []submission
	schedules            []*schedule
	// history is set once the trial has run.
	history *history
	// origins has the definition that each workflow was made from.
	origins map[*runner.Workflow]*catalog.Definition
}

// Run runs a test whose files these are.
func (s *Sources) Run(t *Test, o Options) Result {
	tr, problems := s.newTrial(&t.Spec, o.ArgoVersion)
	if problems != nil {
		return Result{Problems: t.locate(problems), BadInput: true}
	}
	problems = tr.run()
	r := Result{Now: tr.cluster.Now}
	for _, w := range tr.cluster.Workflows {
		r.Workflows = append(r.Workflows, w.Workflow)
		if o.Coverage != nil {
			o.Coverage.Add(s.catalog, tr.origins[w], w.Workflow)
		}
	}
	if refusals := tr.refusals(); refusals != nil {
		return Result{Problems: append(t.locate(refusals), s.lint(cmp.Or(string(t.Spec.ArgoVersion), o.ArgoVersion))...), BadInput: true}
	}
	tr.history = newHistory(tr.cluster.Steps, tr.actions.removed)
	if typos := s.findTypos(tr); typos != nil {
		return Result{Problems: t.locate(typos), BadInput: true}
	}
	if problems == nil {
		problems = tr.check()
		if t.Spec.Expect.Snapshot {
			r.Snapshot = tr.snapshot()
		}
	}
	r.Problems, r.BadInput = t.locate(append(tr.mocks.problems, problems...)), tr.mocks.problems != nil
	return r
}

// lint returns the errors in the files, which give the lines for a workflow that is refused.
func (s *Sources) lint(argoVersion string) manifest.Problems {
	docs := keep(s.docs, manifest.Document.IsArgo)
	return keep(manifest.Lint(docs, manifest.Options{Lenient: true, ArgoVersion: argoVersion}), func(p manifest.Problem) bool { return !p.Warning })
}

func (s *Sources) newTrial(t *testspec.Spec, argoVersion string) (_ *trial, problems testspec.Problems) {
	tr := &trial{
		Spec: t, mocks: newMocks(t.Steps, s.placeholders), actions: actions{list: t.Actions, removed: map[*runner.Workflow][]*api.Node{}},
		origins: map[*runner.Workflow]*catalog.Definition{},
	}
	if tr.pending = s.submissions(t, &problems); problems != nil {
		return nil, problems
	}
	tr.submissions = tr.pending
	isCron := func(sub submission) bool { return sub.from.Kind == api.KindCronWorkflow }
	if (t.Runs > 0 || t.Expect.Schedule != nil) && !slices.ContainsFunc(tr.pending, isCron) {
		problems.Add(root, "runs and expect.schedule are for a CronWorkflow, and the test runs none")
	}
	objects := s.objectsOf(t)
	cfg, err := settings(objects, t, argoVersion)
	if err != nil {
		problems.Add(root.Field("argoConfigMap"), "%v", err)
		return nil, problems
	}
	for i := range tr.pending {
		if sub := &tr.pending[i]; isCron(*sub) {
			if _, err := sub.readCron(time.Time{}, cfg); err != nil {
				problems.Add(root.Field("files"), "CronWorkflow %s is not valid: %v", sub.from.ShortName(), err)
			}
		}
	}
	start := cmp.Or(t.Now, &testspec.Time{Time: testspec.DefaultNow}).UTC().Truncate(time.Second)
	tr.cluster = runner.New(runner.Options{Config: cfg, Objects: objects, Start: start, Behave: tr.mocks.behave})
	return tr, problems
}

// run goes on until nothing more will happen. It returns a problem if it could not get that far.
func (tr *trial) run() (problems testspec.Problems) {
	c := tr.cluster
	for {
		err := c.Settle()
		submitted := false
		if err == nil {
			err = checkWaits(c)
		}
		if err == nil {
			submitted, err = tr.submit()
		}
		if err != nil {
			problems.Add(root, "%v", err)
			return problems
		}
		if submitted {
			continue
		}
		switch acted, err := tr.actions.act(c); {
		case err != nil:
			problems.Add(tr.actions.path(), "%v", err)
			return problems
		case acted:
		case tr.next().IsZero():
			return nil
		default:
			c.Advance(tr.next())
		}
	}
}

// submit submits what is due, and reports whether there was anything.
func (tr *trial) submit() (bool, error) {
	c := tr.cluster
	before := len(c.Workflows)
	for len(tr.pending) > 0 && !tr.dueAt(&tr.pending[0]).After(c.Now) {
		sub := &tr.pending[0]
		tr.pending = tr.pending[1:]
		if sub.from.Kind != api.KindCronWorkflow {
			tr.origins[c.Submit(sub.workflow())] = sub.from
			continue
		}
		s, err := newSchedule(sub, cmp.Or(tr.Runs, len(tr.Expect.Schedule), 1), c)
		if err != nil {
			return false, err
		}
		tr.schedules = append(tr.schedules, s)
	}
	for _, s := range tr.schedules {
		w, err := s.turn(c)
		if w != nil {
			tr.origins[w] = s.from
		}
		if err != nil {
			return false, err
		}
	}
	return len(c.Workflows) > before, nil
}

func (tr *trial) dueAt(sub *submission) time.Time {
	return tr.cluster.Start.Add(time.Duration(sub.After))
}

// next returns when something next happens, or zero.
func (tr *trial) next() time.Time {
	times := []time.Time{tr.cluster.Next(), tr.actions.dueAt}
	if len(tr.pending) > 0 {
		times = append(times, tr.dueAt(&tr.pending[0]))
	}
	for _, s := range tr.schedules {
		times = append(times, s.next)
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// refusals finds a workflow that failed before it began, unless the test names the message. It would otherwise pass a
// test that expects some step to fail.
func (tr *trial) refusals() (problems testspec.Problems) {
	for i, w := range tr.cluster.Workflows {
		foreseen := tr.Expect.Message != nil || i < len(tr.Expect.Workflows) && tr.Expect.Workflows[i].Message != nil
		atOnce := len(w.Status.Nodes) == 0 && !w.Status.FinishedAt.After(w.CreationTimestamp.Time)
		if w.Status.Phase.Unsuccessful() && atOnce && !foreseen && !w.Edited {
			problems.Add(root.Field("files"), "workflow %s cannot start: %s", w.Name, w.Status.Message)
			break
		}
	}
	return problems
}
