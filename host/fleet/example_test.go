package fleet_test

import (
	"fmt"

	"github.com/stagehost/stagehost/host/fleet"
)

// A fleet needs to be told where its clusters are. The example of package host shows one in use.
func ExampleNew() {
	for _, source := range []fleet.Source{fleet.Secrets, "files"} {
		_, err := fleet.New(fleet.Options{Source: source})
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// the fleet's source is "files", and must be cluster-api or secrets
}
