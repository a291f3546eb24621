package deploy

// A crd is what differs between Argo's custom resources.
type crd struct {
	Kind       string
	ShortNames []string
	Cluster    bool
	// Flat is for a resource that keeps its fields at the top level, with no spec.
	Flat              bool
	StatusSubresource bool
}

var crds = []crd{
	{Kind: "Workflow", ShortNames: []string{"wf"}},
	{Kind: "WorkflowTemplate", ShortNames: []string{"wftmpl"}},
	{Kind: "ClusterWorkflowTemplate", ShortNames: []string{"clusterwftmpl", "cwft"}, Cluster: true},
	{Kind: "CronWorkflow", ShortNames: []string{"cwf", "cronwf"}},
	{Kind: "WorkflowTaskResult", Flat: true},
	{Kind: "WorkflowTaskSet", ShortNames: []string{"wfts"}, StatusSubresource: true},
	{Kind: "WorkflowArtifactGCTask", ShortNames: []string{"wfat"}, StatusSubresource: true},
	{Kind: "WorkflowEventBinding", ShortNames: []string{"wfeb"}},
}

// CRDs returns Argo's eight custom resource definitions, as YAML documents.
// They validate next to nothing, and keep every field.
func CRDs() []byte {
	text, err := render("crds.yaml", crds)
	if err != nil {
		panic(err) // The template and its data are both constants.
	}
	return text
}
