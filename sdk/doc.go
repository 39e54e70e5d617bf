// Package sdk is for writing Stagehost plugins in Go.
//
// A plugin is a main package that calls [Register] from init, and is built with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o my.wasm .
//
// Its phases are functions of a [Group]. Every pass starts from the memory that init left, so package variables
// carry nothing from one pass to the next. The same package builds natively, for tests with package sdktest.
package sdk
