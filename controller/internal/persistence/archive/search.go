package archive

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/language/spec"
)

// maxGeneratedPrefix is how much of a generateName the API server keeps in a name.
const maxGeneratedPrefix = 58

// A Query chooses archived workflows. A field that is zero chooses all.
type Query struct {
	Namespace, Name, GenerateName string
	Labels                        labels.Requirements
	TemplateRef                   *spec.WorkflowTemplateRef
	Succeeded                     bool
	// CreatedBy leaves out what was created later, and CreatedAfter what was not.
	CreatedBy, CreatedAfter time.Time
	Except                  types.UID
}

// Newest returns the UIDs of up to limit workflows, the newest first.
func (a *Archive) Newest(ctx context.Context, q Query, limit int) ([]string, error) {
	created, err := a.creationColumn(ctx)
	if err != nil {
		return nil, err
	}
	var w where
	w.add("clustername = ? and instanceid = ?", a.settings.ClusterName, a.scope.InstanceID)
	if q.Namespace != "" {
		w.add("namespace = ?", q.Namespace)
	}
	if q.Name != "" {
		w.add("name = ?", q.Name)
	}
	if q.GenerateName != "" {
		// The name comes first, since it has an index.
		w.add("name like ?", q.GenerateName[:min(len(q.GenerateName), maxGeneratedPrefix)]+"%")
		w.add(a.field("metadata", "generateName")+" = ?", q.GenerateName)
	}
	if q.Succeeded {
		w.add("phase = 'Succeeded'")
	}
	if !q.CreatedBy.IsZero() {
		w.add(created+" <= ?", q.CreatedBy.UTC())
	}
	if !q.CreatedAfter.IsZero() {
		w.add(created+" > ?", q.CreatedAfter.UTC())
	}
	if q.Except != "" {
		w.add("uid <> ?", string(q.Except))
	}
	for _, requirement := range q.Labels {
		condition, args := a.hasLabel(requirement)
		w.add(condition, args...)
	}
	if ref := q.TemplateRef; ref != nil {
		w.add(a.field("spec", "workflowTemplateRef", "name")+" = ?", ref.Name)
		w.add("coalesce("+a.field("spec", "workflowTemplateRef", "clusterScope")+", 'false') = ?", strconv.FormatBool(ref.ClusterScope))
	}
	// The workflows themselves are left out, since MySQL would have to sort them whole.
	return a.db.Column(ctx, "select uid from argo_archived_workflows w where "+strings.Join(w.conditions, " and ")+
		" order by "+created+" desc, name, finishedat desc limit ?", append(w.args, limit)...)
}

// Get returns the JSON of an archived workflow, or nil if there is none with the UID.
func (a *Archive) Get(ctx context.Context, uid string) (workflow []byte, err error) {
	err = a.db.Each(ctx, func(rows *sql.Rows) error {
		var text string
		err := rows.Scan(&text)
		workflow = withNUL(text)
		return err
	}, "select workflow from argo_archived_workflows where clustername = ? and uid = ?", a.settings.ClusterName, uid)
	return workflow, err
}

// where collects the conditions of a query, with their parameters.
type where struct {
	conditions []string
	args       []any
}

func (w *where) add(condition string, args ...any) {
	w.conditions, w.args = append(w.conditions, condition), append(w.args, args...)
}

// creationColumn names the column that says when a workflow was created. In the tables of an older Argo, its start has to do.
func (a *Archive) creationColumn(ctx context.Context) (string, error) {
	var columns []string
	err := a.db.Use(ctx, func(ctx context.Context) error {
		rows, err := a.db.QueryContext(ctx, "select * from argo_archived_workflows limit 0")
		if err != nil {
			return err
		}
		defer rows.Close()
		columns, err = rows.Columns()
		return err
	})
	if slices.Contains(columns, "creationtimestamp") {
		return "creationtimestamp", err
	}
	return "startedat", err
}

// field returns an expression for the text at a path in a workflow. The path is never a user's.
func (a *Archive) field(path ...string) string {
	return a.db.Either("workflow #>> '{"+strings.Join(path, ",")+"}'", "json_unquote(json_extract(workflow, '$."+strings.Join(path, ".")+"'))")
}

// hasLabel returns a condition that means what a requirement of a label selector means to Kubernetes.
func (a *Archive) hasLabel(r labels.Requirement) (condition string, args []any) {
	// MySQL compares text without case.
	exact := func(column string) string { return a.db.Either(column, "cast("+column+" as binary)") }
	condition = "exists (select 1 from argo_archived_workflows_labels l where l.clustername = w.clustername and l.uid = w.uid" +
		" and l.name = ? and " + exact("l.name") + " = ?"
	args = []any{r.Key(), r.Key()}
	values := r.ValuesUnsorted()
	switch op := r.Operator(); {
	case op == selection.GreaterThan, op == selection.LessThan:
		number, _ := strconv.ParseInt(values[0], 10, 64) // The selector's parser has checked it.
		condition += " and case when l.value " + a.db.Either("~", "regexp") + " '^[0-9]{1,18}$' then cast(l.value as " +
			a.db.Either("bigint", "signed") + ") end " + map[selection.Operator]string{selection.GreaterThan: ">", selection.LessThan: "<"}[op] + " ?"
		args = append(args, number)
	case len(values) > 0:
		condition += " and " + exact("l.value") + " in (" + repeat("?", len(values)) + ")"
		for _, value := range values {
			args = append(args, value)
		}
	}
	if slices.Contains([]selection.Operator{selection.DoesNotExist, selection.NotEquals, selection.NotIn}, r.Operator()) {
		condition = "not " + condition
	}
	return condition + ")", args
}
