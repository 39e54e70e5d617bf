package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
)

const formatJSON = "json"

// format is a flag with a few values, such as --output.
type format struct {
	value   string
	choices []string
}

// addFlag takes the first choice for the default.
func (f *format) addFlag(cmd *cobra.Command, choices ...string) {
	f.addFlagNamed(cmd, "output", "o", choices...)
}

func (f *format) addFlagNamed(cmd *cobra.Command, name, short string, choices ...string) {
	f.value, f.choices = choices[0], choices
	cmd.Flags().VarP(f, name, short, "one of "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	f.value = value
	if !slices.Contains(f.choices, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(f.choices, ", "))
	}
	return nil
}

// print writes a value as JSON if that is asked for, and otherwise has text write it.
func (f *format) print(value any, text func()) error {
	if f.value != formatJSON {
		text()
		return nil
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// note is for what goes beside the output.
func note(format string, args ...any) { fmt.Fprintln(os.Stderr, plain(fmt.Sprintf(format, args...))) }

// plain keeps what a plugin wrote from steering the terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// table aligns the cells of its rows.
type table struct{ writer *tabwriter.Writer }

func newTable(to io.Writer) table { return table{tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	_, _ = fmt.Fprintln(t.writer, plain(strings.TrimRight(strings.Join(cells, "\t"), "\t")))
}

func (t table) end() { _ = t.writer.Flush() }

// brief rounds a duration to two or three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 100 {
		unit *= 10
	}
	return d.Round(min(unit, time.Second)).String()
}

func subjectOf(pass v1alpha1.PassReport) string {
	return kube.InCluster(pass.Kind+" "+strings.TrimPrefix(pass.Namespace+"/"+pass.Name, "/"), pass.Cluster)
}

func describeVerdict(v v1alpha1.Verdict) string {
	switch {
	case v.Outcome == "continue":
		return v.Outcome
	case v.Message == "":
		return strings.TrimSpace(v.Outcome + " " + v.Reason)
	}
	return strings.TrimSpace(v.Outcome+" "+v.Reason) + ": " + v.Message
}

func printPhases(phases []v1alpha1.PhaseReport) {
	t := newTable(os.Stdout)
	defer t.end()
	t.row("STAGE", "PHASE", "PLUGIN", "TIME", "OUTCOME")
	for _, phase := range phases {
		outcome := strings.TrimSpace(phase.Outcome + " " + phase.Reason)
		if phase.Memoized {
			outcome += " (memoized)"
		}
		t.row(phase.Stage, phase.Name, phase.Plugin, brief(phase.Took.Duration), outcome)
	}
}

func printList(title string, items []string) {
	if len(items) > 0 {
		fmt.Printf("\n%s:\n  %s\n", title, plain(strings.Join(items, "\n  ")))
	}
}
