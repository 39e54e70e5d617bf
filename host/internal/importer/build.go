package importer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/project"
)

// supported are the minor versions of controller-runtime that the edits are tested with.
var supported = []string{"v0.23", "v0.24", "v0.25"}

// goPackage is as go list describes it.
type goPackage struct {
	ImportPath, Name, Dir string
	GoFiles, Imports      []string
	Standard              bool
	Module                *goModule
	Error                 *struct{ Err string }
}

type goModule struct {
	Path, Version, Dir string
	Main               bool
	Replace            *goModule
}

// version is that of the replacement, unless that is a directory.
func (m *goModule) version() string {
	if m.Replace != nil && m.Replace.Version != "" {
		return m.Replace.Version
	}
	return m.Version
}

// build is one run of the go command on an operator.
type build struct {
	options Options
	// work is a directory of its own, and goRoot a link to Go's.
	work, goRoot string
	packages     map[string]*goPackage
	// links has a link to each module that is edited. The go command lays no file over one in its module cache.
	links map[string]string
}

func newBuild(ctx context.Context, options Options) (_ *build, err error) {
	b := &build{options: options, packages: map[string]*goPackage{}, links: map[string]string{}}
	if err := os.MkdirAll(b.cacheDir(), 0o755); err != nil {
		return nil, err
	}
	b.work, err = os.MkdirTemp(b.cacheDir(), "build-")
	if err != nil {
		return nil, err
	}
	if err := b.list(ctx); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *build) close() { _ = os.RemoveAll(b.work) }

func (b *build) cacheDir() string {
	dir, _ := filepath.Abs(filepath.Join(cmp.Or(b.options.CacheDir, os.TempDir()), "import")) // only the working directory can fail it
	return dir
}

func (b *build) modFile() string { return filepath.Join(b.work, "go.mod") }

// goCommand runs with the operator's go.mod copied, so that nothing can change the original.
func (b *build) goCommand(ctx context.Context, args ...string) ([]byte, error) {
	program, environment := "go", []string{"GOOS=wasip1", "GOARCH=wasm", "GOWORK=off", "GOFLAGS=-mod=mod -modfile=" + b.modFile()}
	if strings.ContainsAny(b.modFile(), " \t") {
		environment[3] = "GOFLAGS=-mod=mod " + strconv.Quote("-modfile="+b.modFile())
	}
	if b.goRoot != "" {
		program = filepath.Join(b.goRoot, "bin", "go")
		environment = append(environment, "GOROOT="+b.goRoot, "GOTOOLCHAIN=local")
	}
	var messages bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = b.options.Dir, &messages
	cmd.Env = append(cmd.Environ(), environment...)
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%sgo %s: %w", &messages, args[0], err)
	}
	return output, nil
}

// link returns a link to a directory. Its path is the same each time, since the module names it.
func (b *build) link(name, target string) (string, error) {
	return project.LinkForOverlay(b.cacheDir(), filepath.Base(name), target)
}

func (b *build) list(ctx context.Context) error {
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(b.options.Dir, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(b.work, name), text, 0o600)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if err := b.checkRequirement(); err != nil {
		return err
	}
	goRoot, err := b.goCommand(ctx, "env", "GOROOT")
	if err == nil {
		b.goRoot, err = b.link("go", strings.TrimSpace(string(goRoot)))
	}
	if err != nil {
		return err
	}
	const fields = "-json=ImportPath,Name,Dir,GoFiles,Imports,Standard,Module,Error"
	listed, err := b.goCommand(ctx, "list", "-e", "-deps", fields, b.options.Main, "math/rand/v2", "os/signal")
	if err != nil {
		return err
	}
	for decoder := json.NewDecoder(bytes.NewReader(listed)); ; {
		p := &goPackage{}
		if err := decoder.Decode(p); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if p.Error != nil && standIns[p.ImportPath] == "" {
			return fmt.Errorf("package %s cannot be built for wasm: %s", p.ImportPath, p.Error.Err)
		}
		b.packages[p.ImportPath] = p
	}
	manager := b.packages[controllerRuntime+"/pkg/manager"]
	if manager == nil {
		return fmt.Errorf("the program in %s has no manager of controller-runtime's; if another package has, name it with --main", b.options.Main)
	}
	return checkVersion(manager.Module.version())
}

// checkRequirement refuses a version before anything is downloaded for it.
func (b *build) checkRequirement() error {
	file, err := b.readModFile()
	if err != nil {
		return err
	}
	for _, replacement := range file.Replace {
		if replacement.Old.Path == controllerRuntime && replacement.New.Version != "" {
			return checkVersion(replacement.New.Version)
		}
	}
	for _, requirement := range file.Require {
		if requirement.Mod.Path == controllerRuntime {
			return checkVersion(requirement.Mod.Version)
		}
	}
	return fmt.Errorf("the module in %s does not require %s", b.options.Dir, controllerRuntime)
}

func checkVersion(version string) error {
	if slices.Contains(supported, semver.MajorMinor(version)) {
		return nil
	}
	const format = "the operator uses controller-runtime %s, and stagehost can import only %s; move the operator to one of those, or upgrade Stagehost"
	return fmt.Errorf(format, version, strings.Join(supported, ", "))
}

func (b *build) readModFile() (*modfile.File, error) {
	text, err := os.ReadFile(b.modFile())
	if err != nil {
		return nil, err
	}
	return modfile.Parse(filepath.Join(b.options.Dir, "go.mod"), text, nil)
}

// ownFiles are those of the operator's module that are in the program, by package.
func (b *build) ownFiles() (files [][]string) {
	for _, path := range slices.Sorted(maps.Keys(b.packages)) {
		if p := b.packages[path]; p.Module != nil && p.Module.Main {
			files = append(files, p.paths())
		}
	}
	return files
}

func (p *goPackage) paths() (paths []string) {
	for _, name := range p.GoFiles {
		paths = append(paths, filepath.Join(p.Dir, name))
	}
	return paths
}

// run tries the small build first. An operator that uses what that leaves out does not compile, and gets the whole libraries.
func (b *build) run(ctx context.Context, launch wire.Launch, groups []string) ([]byte, error) {
	b.options.Note("Building %s. The first time takes a few minutes.", b.options.Name)
	module, err := b.compile(ctx, launch, groups, true)
	if err == nil || !usesWhatWasDropped.MatchString(err.Error()) {
		return module, err
	}
	b.options.Note("It uses protobuf or parts of client-go that are usually left out, so it is built again with them.")
	return b.compile(ctx, launch, groups, false)
}

var usesWhatWasDropped = regexp.MustCompile(`(method|field or method) (Marshal\w*|Unmarshal|Size)\b|undefined: \w+\.(NewEventBroadcasterAdapter|NewCandidate|LeaseCandidate)`)

func (b *build) compile(ctx context.Context, launch wire.Launch, groups []string, shrinks bool) ([]byte, error) {
	files, err := b.overlay(launch, groups, shrinks)
	if err != nil {
		return nil, err
	}
	overlayFile, err := project.WriteOverlay(b.work, files)
	if err != nil {
		return nil, err
	}
	if err := b.replaceModules(); err != nil {
		return nil, err
	}
	args := append([]string{b.options.Program}, b.options.Args...)
	// kubectl's libraries fall back on KUBERNETES_MASTER when they find no kubeconfig.
	environment := append([]string{"KUBERNETES_MASTER=" + apiServer}, b.options.Env...)
	linker := "-ldflags=-s -w -X os.stagehostArgs=" + encodeWords(args) + " -X os.stagehostEnv=" + encodeWords(environment)
	output := filepath.Join(b.work, "plugin.wasm")
	_, err = b.goCommand(ctx, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-overlay", overlayFile, linker, "-o", output, b.options.Main)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

// encodeWords gives a text that needs no quoting. The edit of package os reads it.
func encodeWords(words []string) string {
	var encoded []byte
	for _, word := range words {
		for _, b := range []byte(word) {
			encoded = append(encoded, 'a'+b>>4, 'a'+b&15)
		}
		encoded = append(encoded, '.')
	}
	return string(encoded)
}

func (b *build) replaceModules() error {
	file, err := b.readModFile()
	if err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(b.links)) {
		if err := file.AddReplace(path, "", b.links[path], ""); err != nil {
			return err
		}
	}
	file.Cleanup()
	text, err := file.Format()
	if err != nil {
		return err
	}
	return os.WriteFile(b.modFile(), text, 0o600)
}
