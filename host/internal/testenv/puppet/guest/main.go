//go:build wasip1

// Command guest is the module of package puppet. It uses the stock Extism PDK, and none of the SDK.
package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/extism/go-pdk"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

const (
	room64 = "                                                                "
	room1K = room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64 + room64
	room8K = room1K + room1K + room1K + room1K + room1K + room1K + room1K + room1K
)

var (
	personaText = puppet.Marker + room8K + room8K
	persona     puppet.Persona
	phasesRun   int
	hoard       [][]byte
)

func main() {}

func init() { must(json.Unmarshal([]byte(personaText[len(puppet.Marker):]), &persona)) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

//go:wasmexport stagehost_describe
func describe() int32 {
	pdk.Output(persona.Description)
	return 0
}

type phase struct {
	input gjson.Result
	saved map[string]any
}

//go:wasmexport stagehost_run
func run() int32 {
	p := phase{input: gjson.ParseBytes(pdk.Input()), saved: map[string]any{}}
	name := p.input.Get("phase").Str
	pdk.Log(pdk.LogInfo, "ran "+persona.Tag)
	phasesRun++

	steps := persona.Script[name]
	for _, path := range []string{"config.script.", "object.spec.script."} {
		var more []puppet.Step
		if found := p.input.Get(path + gjson.Escape(name)); found.Exists() {
			must(json.Unmarshal([]byte(found.Raw), &more))
		}
		steps = append(steps[:len(steps):len(steps)], more...)
	}
	for _, step := range steps {
		if step.If != "" && !p.input.Get(step.If).Bool() || step.Unless != "" && p.input.Get(step.Unless).Bool() {
			continue
		}
		if step.Do == puppet.Fail {
			pdk.SetErrorString("told to fail")
			return 1
		}
		if output := p.do(step); output != nil {
			return p.finish(output)
		}
	}
	return p.finish([]byte("{}"))
}

func (p phase) finish(output []byte) int32 {
	var fields map[string]any
	if len(p.saved) > 0 && json.Unmarshal(output, &fields) == nil && fields["status"] == nil {
		fields["status"] = map[string]any{"saved": p.saved}
		output, _ = json.Marshal(fields)
	}
	pdk.Output(output)
	return 0
}

func (p phase) expand(text []byte) []byte {
	return []byte(strings.NewReplacer("$TAG", persona.Tag, "$NAME", p.input.Get("object.metadata.name").Str,
		"$NOW", time.Now().Format(time.RFC3339Nano)).Replace(string(text)))
}

func (p phase) do(step puppet.Step) (output []byte) {
	source := p.input
	if step.Call != "" {
		source = p.call(step)
		if failure := source.Get("error"); failure.Exists() && step.Save == "" {
			return []byte(`{"outcome":"retry",` + failure.Raw[1:])
		}
	} else {
		p.act(step.Do)
	}
	if step.Save != "" {
		p.saved[step.Save] = source.Get(step.Path).Value()
	}
	if step.Output != nil {
		return p.expand(step.Output)
	}
	return nil
}

func (p phase) call(step puppet.Step) gjson.Result {
	for {
		request := pdk.AllocateBytes(p.expand(step.Request))
		block := pdk.FindMemory(imports[step.Call](request.Offset()))
		response := gjson.ParseBytes(block.ReadBytes())
		block.Free()
		request.Free()
		switch failed := response.Get("error").Exists(); {
		case step.Do == puppet.Flood:
		case failed && step.Do == puppet.Await:
			time.Sleep(20 * time.Millisecond)
		case failed && step.Do == puppet.PanicOnError:
			panic(response.Raw)
		default:
			return response
		}
	}
}

func (p phase) act(action string) {
	switch action {
	case puppet.Panic:
		panic("told to panic")
	case puppet.Exit:
		os.Exit(0)
	case puppet.Sleep:
		time.Sleep(time.Hour)
	case puppet.Recurse:
		phasesRun = recurse(0)
	case puppet.Churn:
		for range 64 {
			hoard = append(hoard, []byte(strings.Repeat("x", 32<<10)))
		}
	case puppet.Remember:
		p.saved["phases"], p.saved["random"], p.saved["var"] = phasesRun, rand.Text(), string(pdk.GetVar("seen"))
		pdk.SetVar("seen", []byte("yes"))
	}
	for action == puppet.Loop {
		phasesRun++
	}
	for action == puppet.Allocate {
		hoard = append(hoard, []byte(strings.Repeat("x", 1<<20)))
	}
	for action == puppet.FloodLog {
		fmt.Println("flood")
	}
}

//go:noinline
func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}
