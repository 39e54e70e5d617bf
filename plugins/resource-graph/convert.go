package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/lossless"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/simpleschema"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/template"
	"github.com/stagehost/stagehost/sdk"
)

// annotationKept ends in the name of a version, and holds what that has of the spec and the present one has not.
const annotationKept = "resource-graph.stagehost.dev/kept-"

// converter takes an instance from version to version.
type converter struct {
	cel    sdk.CEL
	object json.RawMessage
}

// convert goes by way of the stored version.
func convert(_ context.Context, g *instanceGroup) (json.RawMessage, error) {
	_, bound, err := configOf(g)
	if err != nil {
		return nil, err
	}
	var versions []graph.Version
	if err := json.Unmarshal([]byte(cmp.Or(bound.Get("versions").Str, "[]")), &versions); err != nil {
		return nil, err
	}
	c, stored := &converter{g.CEL.With(graph.KroValues), g.Object.whole}, bound.Get("stored").Str
	for i, apiVersion := range []string{g.Object.APIVersion, g.Request.APIVersion} {
		at := slices.IndexFunc(versions, func(v graph.Version) bool { return v.Name == path.Base(apiVersion) })
		switch {
		case apiVersion == stored:
		case at < 0:
			err = sdk.Stop("UnknownVersion", "the definition that serves kind %s has no conversion for %s", g.Object.Kind, apiVersion)
		case i == 0:
			err = c.move(stored, c.function(versions[at].ToStored, true), c.function(versions[at].FromStored, false))
		default:
			err = c.move(apiVersion, c.function(versions[at].FromStored, false), c.function(versions[at].ToStored, false))
		}
		if err != nil {
			return nil, err
		}
	}
	return c.object, nil
}

func keptPath(apiVersion string) string {
	return "metadata.annotations." + gjson.Escape(annotationKept+path.Base(apiVersion))
}

// move ignores the errors of sjson, whose paths are all valid.
func (c *converter) move(apiVersion string, there, back lossless.Function) error {
	from, spec := gjson.GetBytes(c.object, "apiVersion").Str, gjson.GetBytes(c.object, "spec")
	if spec.IsObject() {
		kept := gjson.GetBytes(c.object, keptPath(apiVersion)).Str
		converted, keep, err := lossless.Convert(json.RawMessage(spec.Raw), json.RawMessage(kept), there, back)
		if err != nil {
			return err
		}
		c.object, _ = sjson.SetRawBytes(c.object, "spec", converted)
		c.object, _ = sjson.DeleteBytes(c.object, keptPath(apiVersion))
		c.object, _ = sjson.DeleteBytes(c.object, keptPath(from))
		if keep != nil {
			c.object, _ = sjson.SetBytes(c.object, keptPath(from), string(keep))
		}
	}
	c.object, _ = sjson.SetBytes(c.object, "apiVersion", apiVersion)
	return nil
}

// function leaves out a field whose source is absent. Unless it is strict, it does so at any error, since what is stored
// must stay readable. Server-side apply converts parts of objects, and does so before they have their defaults.
func (c *converter) function(mapping graph.Mapping, isStrict bool) lossless.Function {
	return func(spec json.RawMessage) (json.RawMessage, error) {
		defaulted := simpleschema.WithDefaults(gjson.ParseBytes(mapping.Defaults), gjson.ParseBytes(spec))
		object, _ := sjson.SetRawBytes(c.object, "spec", defaulted)
		document := gjson.ParseBytes(mapping.Template)
		expressions, err := expressionsIn(document)
		if err != nil {
			return nil, err
		}
		values, err := c.cel.Eval(expressions, abi.CELVariable{Name: graph.Instance, Value: object, Schema: mapping.Schema})
		if err != nil {
			return nil, err
		}
		found := newResults(expressions, values)
		converted, err := template.RewriteSparse("spec", document, func(_ string, text template.Text) (json.RawMessage, error) {
			value, err := text.Fill(found.valueOf)
			lacksSource := func(expression string) bool {
				return found[expression].Missing && graph.ReadsAbsentField(expression, gjson.ParseBytes(defaulted))
			}
			switch {
			case !isStrict || isWait(err) && slices.ContainsFunc(text.Expressions, lacksSource):
				return value, nil
			case isWait(err):
				return nil, sdk.Stop(reasonUnresolved, "%s", err.Error())
			}
			return value, err
		})
		if err != nil {
			return nil, fmt.Errorf("toStored: %w", err)
		}
		return withCarried(converted, spec, mapping.Carried), nil
	}
}

func withCarried(converted, spec json.RawMessage, paths [][]string) json.RawMessage {
	if len(converted) == 0 {
		converted = json.RawMessage("{}")
	}
	for _, names := range paths {
		escaped := make([]string, len(names))
		for i, name := range names {
			escaped[i] = gjson.Escape(name)
		}
		if value := gjson.GetBytes(spec, strings.Join(escaped, ".")); value.Exists() {
			converted, _ = sjson.SetRawBytes(converted, ":"+strings.Join(escaped, ".:"), []byte(value.Raw)) // a colon keeps a number from being an index
		}
	}
	return converted
}
