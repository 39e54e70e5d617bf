// Package preview runs the host's pipeline for the commands that change nothing: render, diff and replay. It also
// serves the tests that use sdktest.Cluster.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
)

// Options are what every preview needs.
type Options struct {
	// CacheDir is the host's.
	CacheDir string
	// Log gets the guests' logs and Events.
	Log logr.Logger
}

func (o Options) engine() *sandbox.Engine { return o.engineStarting(sandbox.Readings{}) }

func (o Options) engineStarting(startUp sandbox.Readings) *sandbox.Engine {
	return app.NewEngine(sandbox.Options{CacheDir: o.CacheDir, StartUp: startUp, Log: o.Log})
}

// module is a loaded file.
type module struct {
	*plugin.Artifact
	file string
	// spec is that of NAME.yaml, or nil if there is none.
	spec *v1alpha1.PluginSpec
}

func load(ctx context.Context, engine *sandbox.Engine, wasm []byte, limits v1alpha1.Limits) (*plugin.Artifact, error) {
	resolved, err := plugin.ResolveLimits(limits)
	if err != nil {
		return nil, err
	}
	return plugin.Load(ctx, engine, wasm, resolved.Sandbox)
}

func loadFile(ctx context.Context, engine *sandbox.Engine, file source.File) (m module, err error) {
	m.file = file.Path
	var limits v1alpha1.Limits
	if sidecar := file.Sidecar; sidecar != nil {
		if sidecar.Err != nil {
			return m, fmt.Errorf("%s: %w", filepath.Join(filepath.Dir(file.Path), sidecar.Name), sidecar.Err)
		}
		m.spec, limits = &sidecar.Plugin.Spec, sidecar.Plugin.Spec.Limits
	}
	wasm, err := os.ReadFile(file.Path)
	if err != nil {
		return m, err
	}
	m.Artifact, err = load(ctx, engine, wasm, limits)
	if err != nil {
		return m, fmt.Errorf("%s does not load: %w", file.Path, err)
	}
	return m, nil
}

// holdsOtherObjects tells the website.yaml of a Website from a Plugin with a mistake, which must not be passed over.
func holdsOtherObjects(path string) bool {
	text, _ := os.ReadFile(path) // ReadSidecar reports it
	objects, err := source.Objects(text)
	return err == nil && len(objects) > 0 && !slices.ContainsFunc(objects, func(o source.Document) bool {
		return strings.EqualFold(gjson.GetBytes(o.JSON, "kind").Str, "Plugin") || strings.HasPrefix(gjson.GetBytes(o.JSON, "apiVersion").Str, v1alpha1.GroupVersion.Group)
	})
}

// loadPath takes the NAME.yaml beside a module too, as the host would.
func loadPath(ctx context.Context, engine *sandbox.Engine, path string) (module, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return module{}, fmt.Errorf("%s is a directory; name a .wasm file, which stagehost build makes", path)
	}
	file := source.File{Path: path}
	for _, extension := range []string{".yaml", ".yml"} {
		sidecar := strings.TrimSuffix(path, filepath.Ext(path)) + extension
		if _, err := os.Stat(sidecar); err == nil && sidecar != path && !holdsOtherObjects(sidecar) {
			file.Sidecar = source.ReadSidecar(sidecar)
		}
	}
	return loadFile(ctx, engine, file)
}

// loadAll takes a plugin directory, or one module.
func loadAll(ctx context.Context, engine *sandbox.Engine, path string) (modules []module, _ error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		m, err := loadPath(ctx, engine, path)
		return []module{m}, err
	}
	directory, err := source.NewDirectory(path, logr.Discard())
	if err != nil {
		return nil, err
	}
	files, err := directory.Files()
	if len(files) == 0 {
		return nil, cmp.Or(err, errors.New(path+" holds no .wasm file; stagehost build makes one"))
	}
	for _, file := range files {
		m, err := loadFile(ctx, engine, file)
		if err != nil {
			return nil, err
		}
		if other := find(modules, m.Name); other != nil {
			return nil, fmt.Errorf("%s and %s both call themselves %s; remove one", other.file, m.file, m.Name)
		}
		modules = append(modules, m)
	}
	return modules, nil
}

func find(modules []module, name string) *module {
	for i := range modules {
		if modules[i].Name == name {
			return &modules[i]
		}
	}
	return nil
}

// specAmong is that of NAME.yaml, or else of the module's Plugin.
func (m module) specAmong(plugins []*v1alpha1.Plugin) (spec v1alpha1.PluginSpec) {
	if m.spec != nil {
		return *m.spec
	}
	for _, plugin := range plugins {
		if plugin.Name == m.Name {
			spec = plugin.Spec
		}
	}
	return spec
}
