package main

import (
	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/internal/argoversion"
)

// argoVersionFlag is --argo-version. It is empty unless it is given.
type argoVersionFlag string

func (f *argoVersionFlag) register(command *cobra.Command) {
	command.Flags().Var(f, "argo-version", "the version of Argo to follow where versions conflict (default "+argoversion.Default+")")
}

func (f *argoVersionFlag) Set(text string) error {
	_, err := argoversion.Parse(text)
	*f = argoVersionFlag(text)
	return err
}

func (f *argoVersionFlag) String() string { return string(*f) }

func (f *argoVersionFlag) Type() string { return "version" }
