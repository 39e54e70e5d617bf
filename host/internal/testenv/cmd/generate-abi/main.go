// Command generate-abi writes the schema of the ABI from package abi, and the other SDKs' wire types from that schema.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

const heading = "make generate writes this file from api/abi. Edit that."

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "generate-abi:", err)
		os.Exit(1)
	}
}

func run() error {
	described, err := describePackage("./api/abi")
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(described, "", "  ")
	if err != nil {
		return err
	}
	// The types come from the text, so that it is known to be enough.
	var d document
	if err := json.Unmarshal(text, &d); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("api/abi/abi.schema.json", append(text, '\n'), 0o644),
		os.WriteFile("sdk/typescript/src/abi.ts", typeScript(d), 0o644),
		os.WriteFile("sdk/rust/src/abi.rs", rust(d), 0o644),
	)
}
