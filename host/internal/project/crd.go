package project

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-tools/pkg/crd"
	crdmarkers "sigs.k8s.io/controller-tools/pkg/crd/markers"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
	"sigs.k8s.io/yaml"
)

const (
	crdFile    = "crd.yaml"
	crdHeading = "# stagehost build writes this file from the Go types. Edit those.\n"
	rootMarker = "kubebuilder:object:root"
)

// declarations is what a project's CRDs depend on.
type declarations struct {
	digest [sha256.Size]byte
	// roots are the directories with a type that is marked as a kind.
	roots []string
}

// readDeclarations takes far less time than generating, which most saves then need not wait for.
func readDeclarations(dir string) (d declarations, err error) {
	var text bytes.Buffer
	err = walkSource(dir, func(path string) error {
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, comment := range file.Comments {
			text.WriteString(comment.Text())
			if strings.Contains("\n"+comment.Text(), "\n+"+rootMarker) {
				d.roots = append(d.roots, filepath.Dir(path))
			}
		}
		for _, declaration := range file.Decls {
			if general, ok := declaration.(*ast.GenDecl); ok && general.Tok != token.VAR {
				text.Write(source[general.Pos()-1 : general.End()-1])
			}
		}
		return nil
	})
	d.digest, d.roots = sha256.Sum256(text.Bytes()), slices.Compact(slices.Sorted(slices.Values(d.roots)))
	return d, err
}

// generateCRDs is controller-gen for types that embed sdk.Metadata, or Kubernetes' own metadata.
func generateCRDs(dir string, roots []string) ([]byte, error) {
	loaded, err := loader.LoadRootsWithConfig(&packages.Config{Dir: dir}, roots...)
	if err != nil {
		return nil, err
	}
	registry, root := &markers.Registry{}, markers.Must(markers.MakeDefinition(rootMarker, markers.DescribesType, false))
	if err := errors.Join(crdmarkers.Register(registry), registry.Register(root)); err != nil {
		return nil, err
	}
	p := &crd.Parser{
		Collector: &markers.Collector{Registry: registry}, Checker: &loader.TypeChecker{NodeFilters: []loader.NodeFilter{crd.Generator{}.CheckFilter()}},
		// Without the second, a cluster drops the labels of a Pod template.
		AllowDangerousTypes: true, GenerateEmbeddedObjectMeta: true,
	}
	crd.AddKnownTypes(p)
	addKnownTypes(p)
	kinds := map[schema.GroupKind]bool{}
	for _, pkg := range loaded {
		p.NeedPackage(pkg)
		checkValidations(pkg, registry)
		for name, info := range p.Types {
			if name.Package == pkg && info.Markers.Get(rootMarker) == true && !isList(info) {
				if version := p.GroupVersions[pkg]; version.Group == "" || version.Version == "main" {
					return nil, fmt.Errorf("the package of kind %s needs the comments // +groupName=GROUP and // +versionName=v1 above its package clause", name.Name)
				}
				kinds[schema.GroupKind{Group: p.GroupVersions[pkg].Group, Kind: name.Name}] = true
			}
		}
	}

	var refused error
	text := []byte(crdHeading)
	for _, kind := range slices.SortedFunc(maps.Keys(kinds), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) }) {
		p.NeedCRDFor(kind, nil)
		crd.FixTopLevelMetadata(p.CustomResourceDefinitions[kind])
		if err := checkStructure(p.CustomResourceDefinitions[kind]); err != nil {
			refused = fmt.Errorf("a cluster would refuse the schema of %s, as it does that of a type that contains itself: %w", kind.Kind, err)
		} else if err := checkDefinition(p.CustomResourceDefinitions[kind]); err != nil {
			refused = fmt.Errorf("a cluster would refuse the CRD of %s: %w", kind.Kind, err)
		}
		document, err := yaml.Marshal(withoutStatus{CustomResourceDefinition: p.CustomResourceDefinitions[kind]})
		if err != nil {
			return nil, err
		}
		text = append(append(text, "---\n"...), document...)
	}
	return text, cmp.Or(mistakesIn(loaded), refused)
}

// isList is true for the List type that kubebuilder puts beside each kind.
func isList(info *markers.TypeInfo) bool {
	return strings.HasSuffix(info.Name, "List") && slices.ContainsFunc(info.Fields, func(field markers.FieldInfo) bool { return field.Name == "Items" })
}

func checkStructure(crd apiextensionsv1.CustomResourceDefinition) error {
	for _, version := range crd.Spec.Versions {
		var internal apiextensions.CustomResourceValidation
		if version.Schema == nil {
			continue
		}
		if err := apiextensionsv1.Convert_v1_CustomResourceValidation_To_apiextensions_CustomResourceValidation(version.Schema, &internal, nil); err != nil {
			return err
		}
		structural, err := structuralschema.NewStructural(internal.OpenAPIV3Schema)
		if err == nil {
			err = structuralschema.ValidateStructural(nil, structural).ToAggregate()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkShipped(text []byte) error {
	var shipped apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &shipped); err != nil {
		return err
	}
	shipped.Spec.Conversion = nil // the host fills it in
	if err := checkDefinition(shipped); err != nil {
		return fmt.Errorf("a cluster would refuse the CRD of %s: %w", shipped.Spec.Names.Kind, err)
	}
	return nil
}

// checkDefinition is the API server's own check, which knows of defaults that do not fit and rules that cost too much.
func checkDefinition(generated apiextensionsv1.CustomResourceDefinition) error {
	var internal apiextensions.CustomResourceDefinition
	crd := generated.DeepCopy()
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, &internal, nil); err != nil {
		return err
	}
	return validation.ValidateCustomResourceDefinition(context.Background(), &internal).ToAggregate()
}

// checkValidations refuses a misspelt rule, which controller-gen would leave out without a word.
func checkValidations(pkg *loader.Package, registry *markers.Registry) {
	pkg.NeedSyntax()
	for _, file := range pkg.Syntax {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				marker := strings.TrimSpace(strings.TrimPrefix(comment.Text, "//"))
				knows := func(target markers.TargetType) bool { return registry.Lookup(marker, target) != nil }
				if strings.HasPrefix(marker, "+kubebuilder:validation:") && !knows(markers.DescribesField) && !knows(markers.DescribesType) && !knows(markers.DescribesPackage) {
					name, _, _ := strings.Cut(marker, "=")
					pkg.AddError(loader.ErrFromNode(fmt.Errorf("there is no marker %s", name), comment))
				}
			}
		}
	}
}

type withoutStatus struct {
	apiextensionsv1.CustomResourceDefinition
	Status *struct{} `json:"status,omitempty"`
}

// addKnownTypes gives schemas to the types that controller-gen has none for.
func addKnownTypes(p *crd.Parser) {
	type props = apiextensionsv1.JSONSchemaProps
	text, time := props{Type: "string"}, props{Type: "string", Format: "date-time"}
	known := map[string]map[string]props{
		"time":          {"Time": time, "Duration": {Type: "integer", Format: "int64"}},
		"encoding/json": {"RawMessage": {XPreserveUnknownFields: new(true)}},
		sdkModule + "/sdk": {
			"Metadata": {Type: "object", Properties: map[string]props{"apiVersion": text, "kind": text, "metadata": {Type: "object"}}},
			"Object":   {Type: "object", XPreserveUnknownFields: new(true)},
			"Condition": {Type: "object", Required: []string{"status", "type"}, Properties: map[string]props{
				"type": text, "status": text, "reason": text, "message": text, "lastTransitionTime": time, "observedGeneration": {Type: "integer", Format: "int64"},
			}},
		},
	}
	for path, types := range known {
		p.PackageOverrides[path] = func(p *crd.Parser, pkg *loader.Package) {
			for name, schema := range types {
				p.Schemata[crd.TypeIdent{Package: pkg, Name: name}] = schema
			}
		}
	}
}

// mistakesIn leaves type errors to the compiler: only what the kinds refer to was checked.
func mistakesIn(loaded []*loader.Package) error {
	var roots []*packages.Package
	for _, pkg := range loaded {
		roots = append(roots, pkg.Package)
	}
	var mistakes []error
	packages.Visit(roots, nil, func(pkg *packages.Package) {
		for _, mistake := range pkg.Errors {
			if mistake.Kind != packages.TypeError && mistake.Kind != packages.ListError && !slices.Contains(mistakes, error(mistake)) {
				mistakes = append(mistakes, mistake)
			}
		}
	})
	return errors.Join(mistakes...)
}
