// Package project makes and builds the source of a plugin.
package project

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"go/format"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/gobuffalo/flect"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

//go:embed templates
var templates embed.FS

var (
	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
	kindName   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,57}$`)
	apiVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)
)

// Scaffold says what plugin to make. Only Dir and Language are required.
type Scaffold struct {
	Dir      string
	Language Language
	// Kind is the one to provide, or with Extends the one to extend.
	Kind  string
	Group string
	// Extends is a type, as plural.group or Kind.group, perhaps with a version after the first dot.
	Extends string
	// Known are kinds that Extends may name, with the preferred version of each first. Any other is guessed.
	Known []Kind
}

// Kind is one that is served somewhere.
type Kind struct{ Group, Version, Kind, Plural string }

// Plan is what a [Scaffold] comes to, and what its templates are given.
type Plan struct {
	Name, Kind, Plural, Group, Version string
	Language                           Language
	IsExtension                        bool
	// IsGuessed is set if the kind's version, or the capitals that a plural has lost, could not be looked up.
	IsGuessed bool
}

// APIVersion is that of the kind's objects.
func (p Plan) APIVersion() string { return strings.TrimPrefix(p.Group+"/"+p.Version, "/") }

// Crate is a name that cargo takes, which cannot begin with a digit or be a word of Rust's.
func (p Plan) Crate() string { return "plugin-" + p.Name }

// Singular is the kind as kubectl takes it.
func (p Plan) Singular() string { return strings.ToLower(p.Kind) }

func (s Scaffold) plan() (Plan, error) {
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return Plan{}, err
	}
	p := Plan{Name: strings.Trim(notInName.ReplaceAllString(flect.Dasherize(filepath.Base(dir)), "-"), "-"), Version: "v1", IsExtension: s.Extends != ""}
	p.Language = s.Language
	p.Kind, p.Group = cmp.Or(s.Kind, flect.Pascalize(flect.Singularize(p.Name))), cmp.Or(s.Group, "example.com")
	p.Plural = strings.ToLower(flect.Pluralize(p.Kind))
	if p.IsExtension {
		var extended Kind
		extended, p.IsGuessed = s.extended()
		p.Group, p.Version, p.Kind, p.Plural = extended.Group, extended.Version, extended.Kind, extended.Plural
	}
	switch {
	case !slices.Contains(Languages, p.Language):
		return p, fmt.Errorf("there is no SDK for %q; --language takes go, typescript or rust", p.Language)
	case len(content.IsDNS1123Label(p.Name)) > 0:
		return p, fmt.Errorf("a plugin is named after its directory, and %q has no letter or digit, or more than 63", filepath.Base(dir))
	case !kindName.MatchString(p.Kind):
		return p, fmt.Errorf("%q cannot be a kind; pass --kind with letters and digits that begin with a capital, such as Website", p.Kind)
	case p.IsExtension && s.Group != "":
		return p, errors.New("--extends names the group, as in websites.examples.stagehost.dev; leave out --group")
	case p.IsExtension && p.Group == "" && !strings.Contains(s.Extends, "."):
		return p, fmt.Errorf("%q has no group; write it as kubectl get providertypes does, or as %s.v1 for a core kind", s.Extends, p.Kind)
	case p.Group != "" && len(content.IsDNS1123Subdomain(p.Group)) > 0, !p.IsExtension && !strings.Contains(p.Group, "."):
		return p, fmt.Errorf("%q cannot be an API group; use a domain such as example.com", p.Group)
	}
	return p, nil
}

func (s Scaffold) extended() (_ Kind, isGuessed bool) {
	name, group, _ := strings.Cut(s.Extends, ".")
	var version string
	if first, rest, _ := strings.Cut(group, "."); apiVersion.MatchString(first) {
		version, group = first, rest
	}
	for _, known := range s.Known {
		if known.Group == group && (known.Plural == name || strings.EqualFold(known.Kind, name)) {
			known.Version = cmp.Or(version, known.Version)
			return known, false
		}
	}
	isGuessed = version == "" || s.Kind == "" && !kindName.MatchString(name)
	if !kindName.MatchString(name) {
		name = flect.Capitalize(flect.Singularize(name))
	}
	kind := cmp.Or(s.Kind, name)
	return Kind{Group: group, Version: cmp.Or(version, "v1"), Kind: kind, Plural: strings.ToLower(flect.Pluralize(kind))}, isGuessed
}

// Write makes the project. It overwrites nothing.
func (s Scaffold) Write() (Plan, error) {
	p, err := s.plan()
	if err != nil {
		return p, err
	}
	files, err := p.files()
	if err != nil {
		return p, err
	}
	for _, name := range append(slices.Sorted(maps.Keys(files)), "go.mod", "go.sum", sdkDir) {
		if _, err := os.Lstat(filepath.Join(s.Dir, name)); err == nil && (name == ".gitignore" || name == "README.md") {
			delete(files, name) // as a new repository has them
		} else if err == nil {
			return p, fmt.Errorf("%s exists already; name a new directory", filepath.Join(s.Dir, name))
		}
	}
	for name, text := range files {
		if err := writeFile(filepath.Join(s.Dir, name), text); err != nil {
			return p, err
		}
	}
	if p.Language == Go {
		err = writeModule(s.Dir, "example.com/"+p.Name)
	}
	return p, errors.Join(err, p.Language.restoreSDK(s.Dir))
}

// files come from the templates of every project, of the role, of the language, and of both.
func (p Plan) files() (map[string][]byte, error) {
	role := "provider"
	if p.IsExtension {
		role = "extension"
	}
	language := "templates/" + string(p.Language)
	set, err := template.ParseFS(templates, "templates/*.tmpl", "templates/"+role+"/*.tmpl", language+"/*.tmpl", language+"/"+role+"/*.tmpl")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, each := range set.Templates() {
		var text bytes.Buffer
		if err := each.Execute(&text, p); err != nil {
			return nil, err
		}
		name := strings.Replace(strings.TrimSuffix(each.Name(), ".tmpl"), "gitignore", ".gitignore", 1)
		content := text.Bytes()
		switch filepath.Ext(name) {
		case ".go":
			content, err = format.Source(content)
		case ".ts", ".rs":
			name = "src/" + name
		}
		if err != nil {
			return nil, err
		}
		files[name] = content
	}
	return files, nil
}
