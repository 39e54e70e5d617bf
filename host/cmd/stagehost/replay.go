package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host/internal/preview"
	"github.com/stagehost/stagehost/host/internal/record"
)

func replayCommand() *cobra.Command {
	var flags previewFlags
	var replay preview.Replay
	var output format
	cmd := &cobra.Command{
		Use:   "replay RECORDING [--module FILE]",
		Short: "Run a recorded pass again, with no cluster",
		Long: `Run a recorded pass again, with no cluster, and show where it departs.

The host records passes that fail, and those of objects annotated
stagehost.dev/record=true. stagehost explain names an object's last recording.

The exit code is 1 if the pass ends in retry or stop, and 2 on an error.`,
		Example:     "  stagehost replay pass.zip\n  stagehost replay pass.zip --module mended.wasm",
		Annotations: map[string]string{findsWithExitCode: "yes"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			replay.Recording, err = record.Open(args[0])
			if err != nil {
				return err
			}
			replay.Options = flags.options()
			result, err := replay.Run(cmd.Context())
			if err == nil {
				err = output.print(result, func() { printReplay(result) })
			}
			if err == nil && preview.Failed(result.Pass.Verdict) {
				err = exitCode(1)
			}
			return err
		},
	}
	takes(cmd, 1, 1, "zip")
	flags.addFlags(cmd)
	output.addFlag(cmd, "text", formatJSON)
	cmd.Flags().StringArrayVar(&replay.Modules, "module", nil, "run this `FILE` in place of the recorded plugin of the same name; repeatable")
	_ = cmd.MarkFlagFilename("module", "wasm")
	return cmd
}

func printReplay(result *preview.Replayed) {
	fmt.Printf("%s, as at %s\n\n", plain(subjectOf(result.Pass)), result.Pass.Began.UTC().Format(time.RFC3339))
	printPhases(result.Pass.Phases)
	var departures []string
	for _, departure := range result.Departures {
		departures = append(departures, departure.Phase+" "+departure.What)
	}
	printList("Departures", departures)
	fmt.Printf("\nRecorded: %s\nReplayed: %s\n", plain(describeVerdict(result.Recorded)), plain(describeVerdict(result.Pass.Verdict)))
	switch {
	case len(departures) == 0 && result.Stack != nil:
		fmt.Println("It went as recorded, with the same stack.")
	case len(departures) == 0:
		fmt.Println("It went as recorded.")
	}
	if result.Redacted {
		fmt.Printf("The recording is redacted: the guests saw %q in place of secrets, and only the targets of their calls were compared.\n", record.Withheld)
	}
}
