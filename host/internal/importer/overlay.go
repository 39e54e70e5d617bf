package importer

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	_ "github.com/stagehost/stagehost" // sets sdksource.Files
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/internal/sdksource"
)

//go:embed guest
var guestFiles embed.FS

// Our packages go inside controller-runtime's module, whose requirements they then share, and whose internal packages they see.
const (
	addedDir   = "pkg/stagehost"
	addedRoot  = controllerRuntime + "/" + addedDir
	ourModule  = "github.com/stagehost/stagehost"
	mainSource = `package main

import stagehostguest "` + addedRoot + `/guest"

func init() { stagehostguest.Main, stagehostguest.Launch = main, %q }
`
)

const crdAPI = "k8s.io/apiextensions-apiserver/pkg/apis/"

var ourImports = strings.NewReplacer(ourModule+"/api/abi", addedRoot+"/abi", ourModule+"/host/internal/operator/wire", addedRoot+"/wire")

// overlay returns all the files that differ from the operator's own build.
func (b *build) overlay(launch wire.Launch, groups []string, shrinks bool) (overlay, error) {
	files, imported := overlay{}, b.imported()
	for _, importPath := range slices.Sorted(maps.Keys(b.packages)) {
		isAPI := shrinks && (strings.HasPrefix(importPath, "k8s.io/api/") || strings.HasPrefix(importPath, crdAPI))
		unused := unusedFiles[importPath]
		if !isAPI && edits[importPath] == nil && standIns[importPath] == "" && unused == "" {
			continue
		}
		p, err := b.linked(b.packages[importPath])
		if err == nil && isAPI {
			err = files.shrinkAPI(p, imported[importPath], groups)
		}
		if err != nil {
			return nil, err
		}
		for _, e := range edits[importPath] {
			if e.remove && !shrinks {
				continue
			}
			if err := files.apply(p, e); err != nil {
				return nil, err
			}
		}
		if shrinks && slices.Contains(p.GoFiles, unused) {
			files[filepath.Join(p.Dir, unused)] = nil
		}
		if standIn := standIns[importPath]; standIn != "" {
			for _, name := range p.paths() {
				files[name] = nil
			}
			files[filepath.Join(p.Dir, "stagehost.go")] = []byte("package " + path.Base(importPath) + "\n" + standIn + "\n")
		}
	}

	encoded, err := json.Marshal(launch)
	if err != nil {
		return nil, err
	}
	files[filepath.Join(b.options.Main, "zz_stagehost.go")] = fmt.Appendf(nil, mainSource, encoded)
	added := filepath.Join(b.links[controllerRuntime], addedDir)
	err = errors.Join(
		files.addPackage(filepath.Join(added, "guest"), guestFiles, "guest"),
		files.addPackage(filepath.Join(added, "wire"), wire.Files, "."),
		files.addPackage(filepath.Join(added, "abi"), sdksource.Files, "api/abi"),
	)
	if semver.Compare(b.packages["k8s.io/client-go/rest"].Module.version(), "v0.36.0-0") < 0 {
		delete(files, filepath.Join(added, "guest", "synced.go"))
	}
	return files, err
}

// linked returns a package with its directory by way of a link.
func (b *build) linked(p *goPackage) (*goPackage, error) {
	if p.Standard {
		return p, nil
	}
	link, err := b.link(p.Module.Path, p.Module.Dir)
	if err != nil {
		return nil, err
	}
	b.links[p.Module.Path] = link
	moved := *p
	moved.Dir = filepath.Join(link, strings.TrimPrefix(p.Dir, p.Module.Dir))
	return &moved, nil
}

// imported returns the packages that the program has a use for. That leaves out what client-go imports, which is every group,
// and what only the metrics' filters need.
func (b *build) imported() map[string]bool {
	imported := map[string]bool{}
	var visit func(p *goPackage)
	visit = func(p *goPackage) {
		if p == nil || p.ImportPath == metricsFilters || strings.HasPrefix(p.ImportPath, "k8s.io/client-go/") {
			return
		}
		for _, importPath := range p.Imports {
			if !imported[importPath] {
				imported[importPath] = true
				visit(b.packages[importPath])
			}
		}
	}
	for _, p := range b.packages {
		if p.Name == "main" {
			visit(p)
		}
	}
	return imported
}

func (o overlay) addPackage(to string, files fs.FS, dir string) error {
	entries, err := fs.ReadDir(files, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".txt")
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		text, err := fs.ReadFile(files, path.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		o[filepath.Join(to, name)] = []byte(ourImports.Replace(string(text)))
	}
	return nil
}
