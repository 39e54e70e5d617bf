package abi_test

import (
	"encoding/json"
	"fmt"

	"github.com/stagehost/stagehost/api/abi"
)

// A selector is read from a string, or from the object that Kubernetes' own kinds have.
func ExampleSelector() {
	var selector abi.Selector
	if err := json.Unmarshal([]byte(`{"matchLabels": {"tier": "web"}}`), &selector); err != nil {
		panic(err)
	}
	fmt.Println(selector)
	fmt.Println(selector.Matches(map[string]string{"tier": "web", "team": "a"}))
	// Output:
	// tier=web
	// true <nil>
}
