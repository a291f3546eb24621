package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/cmd/internal/breakdown"
	"oarlock.dev/oarlock/cmd/internal/gantt"
	"oarlock.dev/oarlock/cmd/internal/view"
	"oarlock.dev/oarlock/controller"
	"oarlock.dev/oarlock/controller/timeline"
)

// terminalRows is about how many nodes a timeline shows in a terminal.
const terminalRows = 40

type timelineFlags struct {
	find   findFlags
	output outputFlag
	html   string
	all    bool
}

func newTimelineCommand() *cobra.Command {
	var f timelineFlags
	command := &cobra.Command{
		Use:   "timeline WORKFLOW",
		Short: "Show where a workflow's time went",
		Long: "Show where the time of a running, finished or archived workflow went, and what each step waited for.\n" +
			"WORKFLOW is NAME, NAMESPACE/NAME or @latest. With -l it may be left out, for the latest that matches.",
		Example: "  oarlock timeline @latest\n  oarlock timeline team-a/nightly-1767225600 --html run.html",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			args, err := f.find.orLatest(args)
			if err != nil {
				return err
			}
			if command.Flags().Changed("html") && (f.html == "" || f.html == "-" && f.output.json) {
				return badInput(errors.New("--html needs a file, or - for standard output if there is no -o json"))
			}
			finder, err := f.find.open(command)
			if err != nil {
				return err
			}
			defer finder.Close()
			found, err := finder.one(command.Context(), args[0])
			if err != nil {
				return err
			}
			return f.show(command, found)
		},
	}
	f.find.register(command)
	f.output.register(command)
	command.Flags().StringVar(&f.html, "html", "", "write the timeline as a page to this `file`, or with - to standard output")
	command.Flags().BoolVar(&f.all, "all", false, "show every node, and fold none")
	return command
}

// orLatest lets a selector stand for the latest workflow that it matches.
func (f *findFlags) orLatest(args []string) ([]string, error) {
	switch {
	case len(args) > 0:
		return args, nil
	case f.selector != "":
		return []string{"@latest"}, nil
	}
	return nil, badInput(errors.New("name a workflow: NAME, NAMESPACE/NAME, @latest, or -l with its labels"))
}

func (f *timelineFlags) show(command *cobra.Command, found *controller.Found) error {
	out, run := command.OutOrStdout(), breakdownOf(found, time.Now())
	rows := func(limit int) []breakdown.Row {
		if f.all {
			return run.AllRows()
		}
		return run.Rows(limit)
	}
	draw := func(page io.Writer) error { return gantt.Write(page, run, rows(gantt.Rows)) }
	if f.html == "-" {
		return draw(out)
	}
	if f.html != "" {
		if err := writePage(f.html, draw); err != nil {
			return badInput(fmt.Errorf("--html: %w", err))
		}
		fmt.Fprintln(command.ErrOrStderr(), "Wrote", view.Clean(f.html))
	}
	switch {
	case f.output.json:
		return printJSON(out, run.Report())
	case f.html != "":
		return nil
	}
	return printSheet(out, view.NewTheme(lipgloss.NewRenderer(out)).Timeline(run, rows(terminalRows), widthOf(out)))
}

func breakdownOf(found *controller.Found, now time.Time) *breakdown.Run {
	run := breakdown.New(found.Workflow, timeline.Of(found.Workflow, podsOf(found), found.Events, now))
	if found.Archived {
		run.Notes = append(run.Notes, "It was read from the archive.")
	}
	if found.Damage != nil {
		run.Notes = append(run.Notes, "A part of it could not be read: "+found.Damage.Error())
	}
	if found.PodsForbidden && !found.Workflow.Status.Phase.Finished() {
		run.Notes = append(run.Notes, "You may not list its pods, so the steps that are under way may lack detail.")
	}
	return run
}

func podsOf(found *controller.Found) []corev1.Pod {
	pods := make([]corev1.Pod, len(found.Pods))
	for i, pod := range found.Pods {
		pods[i] = *pod
	}
	return pods
}

// widthOf returns the room for a line, which has no limit in a file or a pipe.
func widthOf(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return view.Unlimited.Width
}

func printSheet(out io.Writer, lines []string) error {
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n"))
	return err
}
