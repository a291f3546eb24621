package offline

import (
	"oarlock.dev/oarlock/controller/internal/offline/catalog"
	"oarlock.dev/oarlock/controller/manifest"
)

// What follows is for `oarlock run`, so that it and a test make the same of the same files.

// Choose returns the index of the document to run. from is its NAME or KIND/NAME, and namespace decides between several of
// that name. Each may be empty. An error names the flags --from and --entrypoint.
func Choose(docs []manifest.Document, from, namespace, entrypoint string) (int, error) {
	d, err := catalog.New(docs).Choose(catalog.Choice{From: from, Namespace: namespace, Entrypoint: entrypoint, Dashes: "--"})
	if err != nil {
		return 0, err
	}
	return d.Index, nil
}

// Placeholders returns values for the outputs that nobody gives, with which the later steps in the documents run. The first
// function takes a parameter's name, and the second that of the template whose result is wanted.
func Placeholders(docs []manifest.Document) (parameter, result func(name string) string) {
	p := catalog.New(docs).Placeholders()
	return p.Parameter, p.Result
}
