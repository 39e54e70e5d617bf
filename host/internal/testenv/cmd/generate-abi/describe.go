package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"maps"
	"reflect"
	"regexp"
	"strings"

	"golang.org/x/tools/go/packages"
)

// docLink matches a link in a Go comment, which is plain text elsewhere.
var docLink = regexp.MustCompile(`\[([A-Z][\w.]*)\]`)

// describer turns the types of one package into schemas.
type describer struct {
	pkg         *packages.Package
	comments    map[types.Object]string
	enums       map[types.Type][]string
	definitions map[string]*schema
}

func describePackage(pattern string) (document, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax}, pattern)
	if err != nil {
		return document{}, err
	}
	if errs := loaded[0].Errors; len(errs) > 0 {
		return document{}, errs[0]
	}
	d := describer{pkg: loaded[0], comments: map[types.Object]string{}, enums: map[types.Type][]string{}, definitions: map[string]*schema{}}
	importComments := map[string]string{}
	for _, file := range d.pkg.Syntax {
		for node := range ast.Preorder(file) {
			d.noteComments(node)
			d.noteConstant(node, importComments)
		}
	}

	result := document{
		Schema: "https://json-schema.org/draft/2020-12/schema", Comment: heading, Title: "The Stagehost ABI, version 1",
		Definitions: d.definitions, Imports: map[string]signature{},
		Exports: map[string]signature{
			"stagehost_describe": {Result: d.named("Description")},
			"stagehost_run":      {Request: d.named("RunInput"), Result: d.named("RunOutput")},
		},
	}
	d.named("Response")
	for name, comment := range importComments {
		request, response, found := strings.Cut(comment, " -> ")
		if !found {
			return result, fmt.Errorf("the constant of import %s needs a comment such as: // ListRequest -> ListResult", name)
		}
		result.Imports[name] = signature{Request: d.named(request), Result: d.named(response)}
	}
	return result, nil
}

func (d *describer) noteComments(node ast.Node) {
	note := func(name *ast.Ident, doc *ast.CommentGroup) {
		d.comments[d.pkg.TypesInfo.Defs[name]] = docLink.ReplaceAllString(strings.Join(strings.Fields(doc.Text()), " "), "$1")
	}
	switch node := node.(type) {
	case *ast.GenDecl:
		if spec, isType := node.Specs[0].(*ast.TypeSpec); isType {
			note(spec.Name, node.Doc)
		}
	case *ast.Field:
		for _, name := range node.Names {
			note(name, node.Doc)
		}
	}
}

func (d *describer) noteConstant(node ast.Node, importComments map[string]string) {
	spec, isValue := node.(*ast.ValueSpec)
	if !isValue {
		return
	}
	c, isConstant := d.pkg.TypesInfo.Defs[spec.Names[0]].(*types.Const)
	if !isConstant || c.Val().Kind() != constant.String {
		return
	}
	value := constant.StringVal(c.Val())
	d.enums[c.Type()] = append(d.enums[c.Type()], value)
	if strings.HasPrefix(c.Name(), "Import") {
		importComments[value] = strings.TrimSpace(spec.Comment.Text())
	}
}

func (d *describer) named(name string) *schema {
	if name == "any" {
		return &schema{}
	}
	return d.schemaOf(d.pkg.Types.Scope().Lookup(name).Type())
}

func (d *describer) schemaOf(t types.Type) *schema {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return d.schemaOfNamed(t)
	case *types.Pointer:
		s := d.schemaOf(t.Elem())
		s.AbsentIsNotZero = true
		return s
	case *types.Slice:
		if t.Elem().String() == "byte" {
			return &schema{Type: []string{"string"}, ContentEncoding: "base64"}
		}
		return &schema{Type: []string{"array"}, Items: d.schemaOf(t.Elem())}
	case *types.Map:
		return &schema{Type: []string{"object"}, Values: d.schemaOf(t.Elem())}
	case *types.Struct:
		return d.schemaOfStruct(t)
	}
	names := map[string]string{"string": "string", "bool": "boolean", "int": "integer", "int64": "integer", "float64": "number"}
	return &schema{Type: []string{names[t.String()]}}
}

func (d *describer) schemaOfNamed(t *types.Named) *schema {
	name := t.Obj().Name()
	_, isStruct := t.Underlying().(*types.Struct)
	switch {
	case t.Obj().Pkg() != d.pkg.Types: // json.RawMessage
		return &schema{}
	case name == "Operations": // it has a MarshalJSON
		return &schema{Type: []string{"array"}, Items: d.named("Operation")}
	case !isStruct && d.enums[t] == nil:
		return d.schemaOf(t.Underlying())
	}
	s := d.schemaOf(t.Underlying())
	s.Description, s.Enum = d.comments[t.Obj()], d.enums[t]
	d.definitions[name] = s
	return &schema{Ref: refPrefix + name}
}

func (d *describer) schemaOfStruct(t *types.Struct) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}}
	for i := range t.NumFields() {
		field := t.Field(i)
		property := d.schemaOf(field.Type())
		if field.Embedded() {
			inner := d.definitions[property.refName()]
			maps.Copy(s.Properties, inner.Properties)
			s.Required = append(s.Required, inner.Required...)
			continue
		}
		name, _, isOptional := strings.Cut(reflect.StructTag(t.Tag(i)).Get("json"), ",omit")
		property.Description, s.Properties[name] = d.comments[field], property
		if isOptional {
			continue
		}
		s.Required = append(s.Required, name)
		if property.Items != nil || property.Values != nil || property.ContentEncoding != "" {
			property.Type = append(property.Type, "null")
		}
	}
	return s
}
