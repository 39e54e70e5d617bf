// Package importer builds a controller-runtime operator into a plugin, and changes no file of the operator's. Package guest is
// linked in, and joined to the operator's libraries by edits that the go command lays over them for one build.
//
// It calls packages grant, lists, offline, source and wire.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	gobuild "go/build"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// Options say what to build. Paths are relative to Dir, and empty for kubebuilder's.
type Options struct {
	Dir string
	// Main is the directory of the main package.
	Main string
	// CRDs, RBAC and Webhooks are YAML files or directories of them.
	CRDs, RBAC, Webhooks []string

	Name, Version string
	// Program is the name that the operator's binary has natively, which is its default field manager.
	Program string
	Args    []string
	// Env holds NAME=value.
	Env []string
	// Origins are those that it may reach with HTTP.
	Origins     []string
	KeepsMemory bool
	Accepted    []wire.FindingType

	CacheDir string
	// Note is told of progress, and of what is left out with no harm.
	Note func(format string, args ...any)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Build returns the module. Only loading it shows all of its findings, since that runs the operator's main.
func Build(ctx context.Context, options Options) ([]byte, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	config, err := readConfig(options)
	if err != nil {
		return nil, err
	}
	b, err := newBuild(ctx, options)
	if err != nil {
		return nil, err
	}
	defer b.close()
	launch, err := config.launch(options)
	if err != nil {
		return nil, err
	}
	launch.Findings, err = findState(b.ownFiles(), options.Dir)
	if err != nil {
		return nil, err
	}
	if options.KeepsMemory {
		launch.Findings = slices.DeleteFunc(launch.Findings, func(f wire.Finding) bool { return f.Type == wire.FindingMemory })
	}
	return b.run(ctx, launch, config.groups())
}

// complete checks the options, and fills in the defaults.
func (o *Options) complete() (err error) {
	o.Dir, err = filepath.Abs(o.Dir)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(o.Dir, "go.mod"))
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s has no go.mod; name the root of the operator's module, and its main package with --main", o.Dir)
	}
	if err != nil {
		return err
	}
	modulePath, _, _ := module.SplitPathVersion(modfile.ModulePath(text))
	for _, accepted := range o.Accepted {
		if wire.Advice[accepted] == "" {
			return fmt.Errorf("--accept %s is not a type of finding; run without it to see those of this operator", accepted)
		}
	}
	for _, entry := range o.Env {
		if name, _, hasValue := strings.Cut(entry, "="); name == "" || !hasValue {
			return fmt.Errorf("--env %s is not of the form NAME=value", entry)
		}
	}
	for _, origin := range o.Origins {
		if _, err := grant.FromPermissions(abi.Permissions{HTTP: []abi.HTTPRule{{Origin: origin}}}); err != nil {
			return fmt.Errorf("--http: %w", errors.Unwrap(err))
		}
	}
	if o.Main == "" {
		o.Main, err = findMain(o.Dir)
	}
	o.Main = o.resolve(o.Main)
	o.Program = cmp.Or(o.Program, programOf(o.Dir, o.Main))
	o.Name = cmp.Or(o.Name, strings.Trim(notInName.ReplaceAllString(strings.ToLower(path.Base(modulePath)), "-"), "-"))
	if len(content.IsDNS1123Label(o.Name)) > 0 {
		return fmt.Errorf("the plugin's name %q must be at most 63 lower-case letters, digits and dashes; give one with --name", o.Name)
	}
	return err
}

func (o Options) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(o.Dir, name)
}

// findMain looks in cmd, then in the directory itself, then in the directories within cmd.
func findMain(dir string) (string, error) {
	for _, candidate := range []string{"cmd", "."} {
		if isMain(filepath.Join(dir, candidate)) {
			return candidate, nil
		}
	}
	var found []string
	entries, _ := os.ReadDir(filepath.Join(dir, "cmd")) // there need be none
	for _, entry := range entries {
		if candidate := filepath.Join("cmd", entry.Name()); isMain(filepath.Join(dir, candidate)) {
			found = append(found, candidate)
		}
	}
	switch len(found) {
	case 0:
		return "", fmt.Errorf("%s has no main package, in itself or under cmd; name it with --main", dir)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%s has several main packages; pick one of %s with --main", dir, strings.Join(found, ", "))
}

func isMain(dir string) bool {
	found, _ := gobuild.ImportDir(dir, 0) // the compiler reports what is wrong with it
	return found.IsCommand()
}

// programOf is manager for kubebuilder's layouts, whose Dockerfile calls it that.
func programOf(dir, main string) string {
	if filepath.Dir(main) == filepath.Join(dir, "cmd") {
		return filepath.Base(main)
	}
	return "manager"
}
