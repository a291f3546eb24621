package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"

	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
)

func newLocksCommand() *cobra.Command {
	var cluster clusterFlags
	var output outputFlag
	var everywhere bool
	var settings settingsFlags
	command := &cobra.Command{
		Use:   "locks",
		Short: "List who holds each lock, and who waits for it",
		Long: "List the holders and the queue of each mutex, semaphore and limit on parallelism that is in use.\n" +
			"With -n, only those that lie in that namespace or are used from it.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if everywhere && cluster.namespace != "" {
				return badInput(errors.New("give -A or -n, not both"))
			}
			config, namespace, err := cluster.load()
			if err != nil {
				return err
			}
			locator, err := settings.locator(config, cluster.namespace, namespace)
			if err != nil {
				return err
			}
			argo := locator.Argo(command.Context())
			options := controller.LockOptions{Namespace: cluster.namespace, ArgoNamespace: argo.Namespace, ConfigMap: argo.ConfigMap}
			config.Timeout = readTimeout
			if !everywhere {
				options.Fallback = namespace
			}
			locks, partial, err := controller.Locks(command.Context(), config, options)
			if err != nil {
				return err
			}
			if partial {
				fmt.Fprintf(command.ErrOrStderr(),
					"You may not list workflows in all namespaces, so only those of %s are shown.\n", view.Clean(namespace))
			}
			out := command.OutOrStdout()
			if output.json {
				return printJSON(out, locks)
			}
			var paragraphs []string
			theme := view.NewTheme(lipgloss.NewRenderer(out))
			for _, lock := range locks {
				paragraphs = append(paragraphs, strings.Join(theme.Lock(lock, time.Now()), "\n"))
			}
			return printParagraphs(out, paragraphs, "No lock is held or waited for.")
		},
	}
	cluster.register(command)
	output.register(command)
	flags := command.Flags()
	flags.BoolVarP(&everywhere, "all-namespaces", "A", false, "fail unless every namespace can be read")
	flags.Lookup("namespace").Usage = namespaceUsage + " (default: all)"
	settings.register(command)
	return command
}
