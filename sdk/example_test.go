package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stagehost/stagehost/sdk"
)

// Providers can share a list of phases, and each change it.
func ExamplePhaseList() {
	step := func(name string) sdk.Phase[sdk.Object] {
		return sdk.Named(name, func(context.Context, *sdk.Group[sdk.Object]) error { return nil })
	}
	shared := sdk.Phases(step("render"), step("apply"))
	for _, phase := range shared.InsertBefore("apply", step("sign")) {
		fmt.Println(phase.Name)
	}
	// Output:
	// render
	// sign
	// apply
}

// What a phase returns decides what happens next.
func ExampleOutcomeOf() {
	for _, err := range []error{
		sdk.After(time.Minute, sdk.Wait("Provisioning", "the database is starting")),
		sdk.Stop("InvalidSpec", "spec.size must be above zero"),
		errors.New("connection refused"),
	} {
		outcome, _ := sdk.OutcomeOf(err)
		fmt.Printf("%s: %v\n", outcome, err)
	}
	// Output:
	// wait: the database is starting
	// stop: spec.size must be above zero
	// retry: connection refused
}
