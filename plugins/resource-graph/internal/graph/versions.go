package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// Version is one of a kind's besides the stored one.
type Version struct {
	Name       string  `json:"name"`
	ToStored   Mapping `json:"toStored"`
	FromStored Mapping `json:"fromStored"`
}

// Mapping makes the spec of one version out of an instance of another.
type Mapping struct {
	Template json.RawMessage `json:"template,omitempty"`
	// Carried are the paths of the fields that are copied as they are.
	Carried [][]string `json:"carried,omitempty"`
	// Schema is the instance's, as cel_check gave it.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Defaults is the schema of the spec that it reads, if that has any.
	Defaults json.RawMessage `json:"defaults,omitempty"`
}

var specPath = regexp.MustCompile(`\bschema\.spec((?:\.\??\w+)+)(\(?)`)

// ReadsAbsentField reports whether an expression names a field that a spec does not have.
func ReadsAbsentField(expression string, spec gjson.Result) bool {
	for _, match := range specPath.FindAllStringSubmatch(expression, -1) {
		names := strings.Split(strings.ReplaceAll(match[1], "?", ""), ".")[1:]
		if isMethod := match[2] != ""; isMethod {
			names = names[:len(names)-1]
		}
		if len(names) > 0 && !spec.Get(strings.Join(names, ".")).Exists() {
			return true
		}
	}
	return false
}

func (c *compiler) addVersions(stored, status json.RawMessage) error {
	for i, data := range c.kind.Versions {
		path := fmt.Sprintf("spec.schema.versions[%d]", i)
		var written versionSpec
		if err := decode(path, data, &written); err != nil {
			return err
		}
		if slices.ContainsFunc(c.result.CRD.Spec.Versions, func(v crdVersion) bool { return v.Name == written.Name }) {
			return fmt.Errorf("%s.apiVersion: there is a version %s already", path, written.Name)
		}
		own, err := schemaOf(path, written.Spec, c.kind.Types)
		if err != nil {
			return err
		}
		version := Version{Name: written.Name}
		version.ToStored, err = c.compileMapping(path+".toStored", written.ToStored, own, stored)
		if err != nil {
			return err
		}
		version.FromStored, err = c.compileMapping(path+".fromStored", written.FromStored, stored, own)
		if err != nil {
			return err
		}
		c.warnOfUnused(path+".spec", own, version.ToStored)
		c.warnOfOtherMarkers(path+".spec", own, stored, version.ToStored)
		served := newVersion(written.Name, written.Columns, own, status)
		served.Served = written.Served == nil || *written.Served
		c.result.CRD.addVersion(served, own)
		c.result.Versions = append(c.result.Versions, version)
	}
	return nil
}

// compileMapping tolerates no mistake. It has a compiler of its own, to which only the instance is known.
func (c *compiler) compileMapping(path string, written, from, to json.RawMessage) (Mapping, error) {
	inner := &compiler{host: c.host, variables: []abi.CELVariable{c.instance(from)}}
	inner.result.Graph = Graph{Uses: map[string][]string{}, Schemas: map[string]json.RawMessage{}}
	if err := inner.addDocument(use{path: path, place: inMapping}, written); err != nil {
		return Mapping{}, err
	}
	if err := inner.checkExpressions(); err != nil {
		return Mapping{}, err
	}
	mapping := Mapping{Template: written, Schema: inner.result.Graph.Schemas[Instance]}
	if strings.Contains(string(from), `"default"`) {
		mapping.Defaults = from
	}
	template, source, target := gjson.ParseBytes(written), shape{gjson.ParseBytes(from)}, shape{gjson.ParseBytes(to)}
	inner.checkValue(path, template, target)
	mapping.Carried = inner.carried(path, template, source, target)
	if len(inner.result.Mistakes) > 0 {
		return Mapping{}, errors.New(inner.result.Mistakes[0])
	}
	return mapping, nil
}

// carried returns the paths of the fields that the template leaves out, and that the source has too.
func (c *compiler) carried(path string, template gjson.Result, source, target shape) (paths [][]string) {
	target.object().properties.ForEach(func(key, property gjson.Result) bool {
		name, wanted := key.Str, shape{property}
		written, has := template.Get(gjson.Escape(name)), shape{source.object().properties.Get(gjson.Escape(name))}
		hasFields := wanted.object().properties.Exists() && (has.object().properties.Exists() || !has.schema.Exists())
		isRequired := slices.ContainsFunc(target.schema.Get("required").Array(), func(other gjson.Result) bool { return other.Str == name })
		switch {
		case written.Exists() && !written.IsObject():
		case hasFields && (written.Exists() || has.schema.Exists()):
			for _, inner := range c.carried(path+"."+name, written, has, wanted) {
				paths = append(paths, append([]string{name}, inner...))
			}
		case written.Exists():
		case has.schema.Exists() && misfit(has, wanted) == "":
			paths = append(paths, []string{name})
		case has.schema.Exists():
			c.noteMistake(path+"."+name, "it needs an expression, since the field of that name in the other version %s", misfit(has, wanted))
		case isRequired && !property.Get("default").Exists():
			c.noteMistake(path+"."+name, "it needs an expression, since the field is required")
		}
		return true
	})
	return paths
}

func (c *compiler) warnOfUnused(path string, spec json.RawMessage, toStored Mapping) {
	gjson.GetBytes(spec, "properties").ForEach(func(name, _ gjson.Result) bool {
		isCarried := slices.ContainsFunc(toStored.Carried, func(carried []string) bool { return carried[0] == name.Str })
		if !isCarried && !strings.Contains(string(toStored.Template), name.Str) {
			c.warn(path+"."+name.Str, "toStored does not use it, so it is kept and has no effect")
		}
		return true
	})
}

// warnOfOtherMarkers is for the fields that are copied, which a write holds only to the markers of its own version.
func (c *compiler) warnOfOtherMarkers(path string, own, stored json.RawMessage, toStored Mapping) {
	for _, names := range toStored.Carried {
		markersIn := func(spec json.RawMessage) string {
			field := gjson.ParseBytes(spec)
			for _, name := range names {
				field = field.Get("properties." + gjson.Escape(name))
			}
			return field.Get(`{default,enum,minimum,maximum,pattern,minLength,maxLength,minItems,maxItems,x-kubernetes-validations}`).Raw
		}
		if markersIn(own) != markersIn(stored) {
			c.warn(path+"."+strings.Join(names, "."), "its markers are not those of the stored version, and any write in this version goes by these")
		}
	}
}
