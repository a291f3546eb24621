package deploy

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"oarlock.dev/oarlock/internal/install"
)

//go:embed chart/values.yaml chart/values.schema.json chart/monitoring all:chart/templates
var chart embed.FS

// helmObjects is as much of Helm's built-in objects as the chart uses.
type helmObjects struct {
	Values       Values
	Release      struct{ Namespace, Service string }
	Chart        chartMetadata
	Capabilities struct{ APIVersions apiVersions }
	Files        chartFiles
}

// crdKind is among Helm's API versions only if it has asked a cluster. Only then does the chart print CRDs.
const crdKind = "apiextensions.k8s.io/v1/CustomResourceDefinition"

type chartMetadata struct {
	AppVersion  string
	Annotations map[string]string
}

type apiVersions []string

func (v apiVersions) Has(kind string) bool { return slices.Contains(v, kind) }

// chartFiles are the files beside the templates.
type chartFiles struct{}

func (chartFiles) Get(name string) (string, error) {
	if name == rulesFile {
		return rulesJSON(), nil
	}
	text, err := chart.ReadFile("chart/" + name)
	return string(text), err
}

// rulesFile is the chart's copy of install.Rules.
const rulesFile = "rights.json"

// rulesJSON returns the RBAC rules of each scope, one to a line.
func rulesJSON() string {
	var scopes []string
	for _, scope := range install.RuleScopes {
		var rules []string
		for _, r := range install.Rules(scope) {
			rule := rbacv1.PolicyRule{APIGroups: []string{r.Group}, Resources: []string{r.Resource}, ResourceNames: r.Names, Verbs: r.Verbs}
			text, _ := json.Marshal(rule) // It holds only strings.
			rules = append(rules, string(text))
		}
		scopes = append(scopes, fmt.Sprintf("  %q: [\n    %s\n  ]", scope, strings.Join(rules, ",\n    ")))
	}
	return "{\n" + strings.Join(scopes, ",\n") + "\n}\n"
}

// refusal is the chart's own complaint about the values.
type refusal struct{ error }

// render returns the YAML documents of the chart's templates, which come in the order of their names.
func render(objects helmObjects) ([]string, error) {
	templates := template.New("").Funcs(sprig.HermeticTxtFuncMap())
	templates.Funcs(template.FuncMap{
		"include": func(name string, data any) (string, error) { return execute(templates, name, data) },
		"fail":    func(message string) (string, error) { return "", refusal{errors.New(message)} },
		"toYaml": func(value any) (string, error) {
			text, err := yaml.Marshal(value)
			return string(bytes.TrimSuffix(text, []byte("\n"))), err
		},
	})
	if _, err := templates.ParseFS(chart, "chart/templates/*"); err != nil {
		return nil, err
	}
	files, err := fs.Glob(chart, "chart/templates/*.yaml")
	if err != nil {
		return nil, err
	}
	var documents []string
	for _, file := range files {
		text, err := execute(templates, path.Base(file), objects)
		if complaint, ok := errors.AsType[refusal](err); ok {
			return nil, complaint
		} else if err != nil {
			return nil, err
		}
		for document := range strings.SplitSeq("\n"+text, "\n---\n") {
			if document = strings.TrimSpace(document); document != "" {
				documents = append(documents, document)
			}
		}
	}
	return documents, nil
}

func execute(templates *template.Template, name string, data any) (string, error) {
	var text strings.Builder
	err := templates.ExecuteTemplate(&text, name, data)
	return text.String(), err
}
