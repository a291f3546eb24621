package load

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/bench/internal/environment"
	"oarlock.dev/oarlock/controller/api"
)

// maxPlainCreates is how many requests the plain client has in flight. More make it no faster.
const maxPlainCreates = 64

// Schedules is CronWorkflows that are all due on one minute. They have the stream's names, and its workflow as their spec.
type Schedules struct {
	Stream
	Due time.Time
}

// Workflow returns the name of the ith CronWorkflow's workflow.
func (s Schedules) Workflow(i int) types.NamespacedName {
	name := s.Name(i)
	name.Name += fmt.Sprint("-", s.Due.Unix())
	return name
}

type schedulesObject struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     json.RawMessage   `json:"spec"`
}

// Create creates the CronWorkflows.
func (s Schedules) Create(ctx context.Context, env *environment.Environment) error {
	spec := fmt.Appendf(nil, `{"schedules":[%q],"timezone":"UTC","workflowSpec":%s}`, s.Due.UTC().Format("4 15 2 1 *"), s.spec())
	return s.createEach(ctx, func(ctx context.Context, i int) error {
		text, _ := json.Marshal(schedulesObject{ // Its parts always marshal.
			metav1.TypeMeta{APIVersion: api.APIVersion, Kind: "CronWorkflow"}, metav1.ObjectMeta{Name: s.Name(i).Name, Labels: env.Labels()}, spec})
		_, err := environment.Send(ctx, environment.Request(env.Client, http.MethodPost, s.Namespace, "cronworkflows").Body(text))
		return err
	})
}

// CreateWorkflows does as a plain client what the CronWorkflows would do. Its writes are counted.
func (s Schedules) CreateWorkflows(ctx context.Context, env *environment.Environment) error {
	spec := s.spec()
	return s.createEach(ctx, func(ctx context.Context, i int) error {
		text, _ := json.Marshal(schedulesObject{ // Its parts always marshal.
			metav1.TypeMeta{APIVersion: api.APIVersion, Kind: "Workflow"}, metav1.ObjectMeta{Name: s.Workflow(i).Name, Labels: env.Labels()}, spec})
		_, err := environment.Send(ctx, environment.Request(env.Metered, http.MethodPost, s.Namespace, "workflows").Body(text))
		return err
	})
}

func (s Schedules) createEach(ctx context.Context, create func(context.Context, int) error) error {
	creates, ctx := errgroup.WithContext(ctx)
	creates.SetLimit(maxPlainCreates)
	for i := 0; i < s.Count && ctx.Err() == nil; i++ {
		creates.Go(func() error { return create(ctx, i) })
	}
	return creates.Wait()
}

// Counted returns how many of the CronWorkflows say that exactly one of their workflows has succeeded.
func (s Schedules) Counted(ctx context.Context, env *environment.Environment) (count int, err error) {
	var list struct {
		Items []struct{ Status struct{ Succeeded int } }
	}
	text, err := environment.Send(ctx, environment.Request(env.Client, http.MethodGet, s.Namespace, "cronworkflows"))
	if err == nil {
		err = json.Unmarshal(text, &list)
	}
	for _, cron := range list.Items {
		if cron.Status.Succeeded == 1 {
			count++
		}
	}
	return count, err
}
