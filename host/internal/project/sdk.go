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
func (l Language) restoreSDK(dir string) error {
	manifest := map[Language]string{Go: "go.mod", TypeScript: npmFile, Rust: cargoFile}[l]
	text, _ := os.ReadFile(filepath.Join(dir, manifest)) // the language's tools report what is wrong with it
	target := filepath.Join(dir, sdkDir)
	if exists(target) || !strings.Contains(string(text), "./"+sdkDir) {
		return nil
	}
	if l == Go {
		return errors.Join(copySDK(".", target), writeGoMod(target, sdkModule))
	}
	licence, err := fs.ReadFile(sdksource.Files, "LICENSE")
	return errors.Join(err, copySDK("sdk/"+string(l), target), writeFile(filepath.Join(target, "LICENSE"), licence))
}

// copySDK leaves out tests, and the SDKs of other languages.
func copySDK(root, target string) error {
	return fs.WalkDir(sdksource.Files, root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
			return err
		case path == "sdk/typescript" || path == "sdk/rust" || path == "sdk/typescript/test":
			return fs.SkipDir
		case entry.IsDir() || strings.HasSuffix(path, "_test.go") || path == "go.sum":
			return nil
		}
		content, err := fs.ReadFile(sdksource.Files, path)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(target, strings.TrimPrefix(path, root+"/")), content)
	})
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
