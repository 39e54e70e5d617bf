//go:build wasip1

// Command bare-pdk is a plugin written from docs/abi.md with the Extism PDK alone, as one in any language would be.
package main

import (
	_ "embed"
	"errors"

	"github.com/extism/go-pdk"
)

//go:embed crd.yaml
var crd string

type object = map[string]any

func main() {}

//go:wasmexport stagehost_describe
func describe() int32 {
	return output(object{
		"abi": 1, "name": "bare-pdk", "version": "1.0.0", "crds": []string{crd},
		"provides": []object{{
			"apiVersion": "examples.stagehost.dev/v1", "kind": "Greeting",
			"stages": object{"normal": []object{{"name": "greet"}}},
		}},
		"permissions": object{
			"kube": []object{{"apiGroups": []string{""}, "resources": []string{"configmaps"}, "verbs": []string{"apply"}}},
		},
	}, nil)
}

//go:wasmexport stagehost_run
func run() int32 { return output(greet()) }

// greet is the only phase. With more, it would switch on the input's stage and phase.
func greet() (object, error) {
	var input struct {
		Object struct {
			Metadata struct{ Name string }
			Spec     struct{ Name string }
		}
	}
	if err := pdk.InputJSON(&input); err != nil {
		return nil, err
	}
	if input.Object.Spec.Name == "" {
		return object{"outcome": "stop", "reason": "NobodyToGreet", "message": "spec.name is empty"}, nil
	}

	text := "Hello, " + input.Object.Spec.Name
	request, err := pdk.AllocateJSON(object{"objects": []object{{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": object{"name": input.Object.Metadata.Name},
		"data":     object{"greeting": text},
	}}})
	if err != nil {
		return nil, err
	}
	var response struct{ Error *struct{ Message string } }
	if err := pdk.JSONFrom(kubeApply(request.Offset()), &response); err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, errors.New(response.Error.Message)
	}
	return object{"status": object{"text": text}}, nil
}

//go:wasmimport extism:host/user kube_apply
func kubeApply(request uint64) (response uint64)

func output(value object, err error) int32 {
	if err == nil {
		err = pdk.OutputJSON(value)
	}
	if err != nil {
		pdk.SetError(err)
		return 1
	}
	return 0
}
