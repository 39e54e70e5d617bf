package sdk

import (
	"context"
	"runtime"

	"github.com/extism/go-pdk"
)

//go:wasmexport stagehost_describe
func exportDescribe() int32 {
	description, err := registered.describe()
	if err != nil {
		return finish(nil, err)
	}
	// The host takes its snapshot next. Collecting now spares every pass the garbage of start-up.
	runtime.GC()
	registered.warm()
	return finish(description, nil)
}

//go:wasmexport stagehost_run
func exportRun() int32 {
	return finish(registered.run(context.Background(), wasmHost{}, load(pdk.NewMemory(inputOffset(), inputLength()))))
}

func finish(output []byte, err error) int32 {
	if err != nil {
		pdk.SetError(err)
		return 1
	}
	pdk.OutputMemory(store(output))
	return 0
}
