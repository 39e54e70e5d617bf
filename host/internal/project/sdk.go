package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	_ "github.com/stagehost/stagehost" // sets sdksource.Files
	"github.com/stagehost/stagehost/internal/sdksource"
)

const (
	sdkModule = "github.com/stagehost/stagehost"
	// sdkDir is where a project keeps its copy of the SDK, which is not published.
	sdkDir = "third_party/stagehost"
)

// sdkNeeds are the modules that the SDK and sdktest import.
var sdkNeeds = []string{
	"github.com/evanphx/json-patch/v5", "github.com/extism/go-pdk", "github.com/robfig/cron/v3", "github.com/tidwall/gjson", "github.com/tidwall/match",
	"github.com/tidwall/pretty", "github.com/tidwall/sjson", "go.yaml.in/yaml/v2", "golang.org/x/sync",
}

// writeGoMod writes that of a module that needs what the SDK does, at the versions that it is tested with.
func writeGoMod(dir, module string) error {
	text, err := fs.ReadFile(sdksource.Files, "go.mod")
	if err != nil {
		return err
	}
	own, err := modfile.Parse("go.mod", text, nil)
	if err != nil {
		return err
	}
	var requires, indirect string
	if module != sdkModule {
		requires, indirect = fmt.Sprintf("require %[1]s v0.0.0\n\nreplace %[1]s => ./%[2]s\n\n", sdkModule, sdkDir), " // indirect"
	}
	text = fmt.Appendf(nil, "module %s\n\ngo %s\n\n%srequire (\n", module, own.Go.Version, requires)
	for _, need := range sdkNeeds {
		i := slices.IndexFunc(own.Require, func(r *modfile.Require) bool { return r.Mod.Path == need })
		text = fmt.Appendf(text, "\t%s %s%s\n", need, own.Require[i].Mod.Version, indirect)
	}
	return writeFile(filepath.Join(dir, "go.mod"), append(text, ")\n"...))
}

// writeModule gives a new project its go.mod and go.sum.
func writeModule(dir, module string) error {
	sums, err := fs.ReadFile(sdksource.Files, "go.sum")
	if err != nil {
		return err
	}
	var needed strings.Builder
	for line := range strings.Lines(string(sums)) {
		if name, _, _ := strings.Cut(line, " "); slices.Contains(sdkNeeds, name) {
			needed.WriteString(line)
		}
	}
	return errors.Join(writeGoMod(dir, module), writeFile(filepath.Join(dir, "go.sum"), []byte(needed.String())))
}

// restoreSDK writes this program's SDK into a project that is set up for a copy and has none.
func restoreSDK(dir string) error {
	text, _ := os.ReadFile(filepath.Join(dir, "go.mod")) // go reports what is wrong with it
	target := filepath.Join(dir, sdkDir)
	if _, err := os.Stat(target); err == nil || !strings.Contains(string(text), "./"+sdkDir) {
		return nil
	}
	err := fs.WalkDir(sdksource.Files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || path == "go.sum" {
			return err
		}
		content, err := fs.ReadFile(sdksource.Files, path)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(target, path), content)
	})
	return errors.Join(err, writeGoMod(target, sdkModule))
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
