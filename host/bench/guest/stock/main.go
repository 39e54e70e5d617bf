//go:build wasip1

// Command stock uses only the Extism PDK, so that it runs in the sandbox and in plain go-sdk alike.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/extism/go-pdk"
)

type request struct {
	Work     string `json:"work"`
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
}

type response struct {
	Outcome string `json:"outcome"`
	Message string `json:"message"`
	Sum     int    `json:"sum"`
}

func main() {}

//go:wasmexport stagehost_describe
func describe() int32 {
	// As the SDK does, so that a snapshot holds what encoding/json learns of the types.
	_, _ = json.Marshal([]any{request{}, response{}})
	return 0
}

//go:wasmexport stagehost_run
func run() int32 {
	var in request
	if err := json.Unmarshal(pdk.Input(), &in); err != nil {
		return 1
	}
	out, _ := json.Marshal(response{Outcome: "continue", Message: in.Name, Sum: in.Replicas + compute(in.Work)})
	pdk.Output(out)
	return 0
}

func compute(work string) (sum int) {
	switch work {
	case "json":
		document := []byte(`[` + strings.Repeat(`{"work":"a","name":"some-name","replicas":3},`, 40) + `{}]`)
		for range 100 {
			var items []request
			_ = json.Unmarshal(document, &items)
			document, _ = json.Marshal(items)
			sum += len(document)
		}
	case "sort":
		names := make([]string, 20_000)
		for i := range names {
			names[i] = fmt.Sprint("name-", i*7919%len(names))
		}
		slices.Sort(names)
		sum = len(names[0])
	case "sha256":
		sum = int(sha256.Sum256(make([]byte, 2<<20))[0])
	case "regexp":
		sum = len(regexp.MustCompile(`[a-z]+-(\d+)\.example`).FindAll(bytes.Repeat([]byte("a host-12.example b "), 5000), -1))
	}
	return sum
}
