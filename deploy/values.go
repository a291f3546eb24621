package deploy

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"
)

// Values are settings of the chart, as decoded JSON. chart/values.schema.json says which there are.
type Values = map[string]any

// CheckValues reports each setting that the chart's schema refuses.
func CheckValues(values Values) error {
	_, err := mergeValues(values)
	return err
}

// mergeValues merges each layer over the chart's defaults in turn, and checks the result.
func mergeValues(layers ...Values) (Values, error) {
	var values Values
	var schema spec.Schema
	if err := errors.Join(decode("chart/values.yaml", &values), decode("chart/values.schema.json", &schema)); err != nil {
		return nil, err
	}
	for _, layer := range layers {
		// By way of JSON, so that the layer is not shared and its types are those that Helm would have.
		text, err := json.Marshal(layer)
		if err != nil {
			return nil, err
		}
		var plain Values
		if err := json.Unmarshal(text, &plain); err != nil {
			return nil, err
		}
		overlay(values, plain)
	}
	var faults []string
	for _, err := range validate.NewSchemaValidator(&schema, nil, "", strfmt.Default).Validate(values).Errors {
		faults = append(faults, strings.TrimPrefix(strings.Replace(err.Error(), " in body ", " ", 1), "."))
	}
	slices.Sort(faults)
	if len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, "; "))
	}
	return values, nil
}

func decode(file string, into any) error {
	text, err := chart.ReadFile(file)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(text, into)
}

// overlay merges as Helm does: maps by key, with null removing one, and anything else whole.
func overlay(values, layer Values) {
	for key, value := range layer {
		above, isMap := value.(Values)
		below, wasMap := values[key].(Values)
		switch {
		case value == nil:
			delete(values, key)
		case isMap && wasMap:
			overlay(below, above)
		default:
			values[key] = value
		}
	}
}
