// Package quickjs makes a module of a JavaScript bundle. It merges the engine of npm's quickjs-wasi with the TypeScript
// SDK's shim.wat, and adds the script as data. So scripts that use the same imports share their compiled code.
package quickjs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"text/template"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/internal/sdksource"
)

const (
	// FileName is the script's in stack traces.
	FileName = "plugin.js"
	// GlobalName is the variable in which the bundle leaves its exports.
	GlobalName = "stagehostExports"

	// headerSize is as shim.wat has it.
	headerSize = 32
)

// Packages are the directories of those that npm has installed.
type Packages struct{ SDK, Engine, Binaryen string }

// Script is a bundle whose default export is the function for stagehost_run.
type Script struct{ Code, SourceMap []byte }

// Link returns the module.
func Link(ctx context.Context, packages Packages, script Script) ([]byte, error) {
	engine, err := readEngine(packages)
	if err != nil {
		return nil, err
	}
	address, err := memorySize(engine)
	if err != nil {
		return nil, err
	}
	imports, err := importsOf(script.Code)
	if err != nil {
		return nil, err
	}
	shimTemplate, err := template.ParseFiles(filepath.Join(packages.SDK, "src", "engine", "shim.wat"))
	if err != nil {
		return nil, err
	}
	var shim bytes.Buffer
	if err := shimTemplate.Execute(&shim, map[string]any{"Imports": imports, "DataAddress": address}); err != nil {
		return nil, err
	}
	merged, err := merge(ctx, packages, engine, shim.Bytes())
	if err != nil {
		return nil, err
	}
	return withData(merged, script.data(imports))
}

// readEngine holds it to the digest in the SDK's package.json, since the shim depends on its insides.
func readEngine(packages Packages) ([]byte, error) {
	manifest, manifestErr := os.ReadFile(filepath.Join(packages.SDK, "package.json"))
	engine, err := os.ReadFile(filepath.Join(packages.Engine, "quickjs.wasm"))
	if err := errors.Join(manifestErr, err); err != nil {
		return nil, err
	}
	if fmt.Sprintf("%x", sha256.Sum256(engine)) != gjson.GetBytes(manifest, "config.engineSHA256").Str {
		version := gjson.GetBytes(manifest, "dependencies.quickjs-wasi")
		return nil, fmt.Errorf("%s does not hold the engine of quickjs-wasi %s; remove any override of that package, and run npm install", packages.Engine, version)
	}
	return engine, nil
}

// importsOf returns those that a script names, so that it loads on any host that has them.
func importsOf(code []byte) (names []string, _ error) {
	schema, err := fs.ReadFile(sdksource.Files, "api/abi/abi.schema.json")
	for _, name := range gjson.GetBytes(schema, "x-imports.@keys").Array() {
		if bytes.Contains(code, []byte("("+name.Raw+",")) {
			names = append(names, name.Str)
		}
	}
	return names, err
}

// data is laid out as shim.wat expects it.
func (s Script) data(imports []string) []byte {
	names, _ := json.Marshal(imports) // they are strings
	// What comes before the code has a line of its own, for which a semicolon makes room in the source map.
	code := fmt.Appendf(nil, "(function(stagehostNative){const stagehostImports=%s;\n%s\nreturn %s.default})", names, s.Code, GlobalName)
	sourceMap := bytes.Replace(s.SourceMap, []byte(`"mappings": "`), []byte(`"mappings": ";`), 1)

	header := make([]byte, headerSize)
	binary.LittleEndian.PutUint32(header, uint32(len(code)))
	binary.LittleEndian.PutUint32(header[4:], uint32(len(sourceMap)))
	copy(header[8:], FileName)
	return slices.Concat(header, code, []byte{0}, sourceMap)
}

// merge keeps its result beside the packages, since it takes seconds.
func merge(ctx context.Context, packages Packages, engine, shim []byte) ([]byte, error) {
	cacheDir := filepath.Join(filepath.Dir(packages.Engine), ".cache", "stagehost")
	cached := filepath.Join(cacheDir, fmt.Sprintf("%x.wasm", sha256.Sum256(slices.Concat(engine, shim))))
	if merged, err := os.ReadFile(cached); err == nil {
		return merged, nil
	}
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(cacheDir, "merge-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, "shim.wat"), shim, 0o600); err != nil {
		return nil, err
	}
	// The engine imports from "env", and the shim from "engine".
	command := exec.CommandContext(ctx, "node", filepath.Join(packages.Binaryen, "bin", "wasm-merge"),
		filepath.Join(packages.Engine, "quickjs.wasm"), "engine", "shim.wat", "env", "-o", "merged.wasm",
		"--enable-bulk-memory", "--enable-bulk-memory-opt", "--enable-mutable-globals", "--enable-nontrapping-float-to-int", "--enable-sign-ext")
	command.Dir = dir
	if messages, err := command.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%.2000swasm-merge: %w", messages, err)
	}
	if err := os.Rename(filepath.Join(dir, "merged.wasm"), cached); err != nil {
		return nil, err
	}
	return os.ReadFile(cached)
}
