package main

import (
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// describeFields lists those of the host's own CRDs.
func describeFields(p *page) error {
	p.paragraph("# Fields")
	p.paragraph("These are the fields of the host's own kinds, as `kubectl explain` shows them. [Resources](../resources.md) has examples.")
	for _, plural := range []string{"plugins", "providertypes", "explanations"} {
		text, err := os.ReadFile("api/v1alpha1/crds/stagehost.dev_" + plural + ".yaml")
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return err
		}
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		p.paragraph("## " + crd.Spec.Names.Kind)
		p.paragraph(schema.Description)
		p.table("Field", "Type", "Meaning")
		describeChildren(p, "spec", schema.Properties["spec"])
		// A status repeats the same few shapes, so its top level is enough.
		status := schema.Properties["status"]
		for _, name := range slices.Sorted(maps.Keys(status.Properties)) {
			describeField(p, "status", name, status)
		}
	}
	return nil
}

func describeChildren(p *page, path string, parent apiextensionsv1.JSONSchemaProps) {
	if parent.Items != nil {
		describeChildren(p, path+"[]", *parent.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		describeField(p, path, name, parent)
		describeChildren(p, path+"."+name, parent.Properties[name])
	}
}

func describeField(p *page, path, name string, parent apiextensionsv1.JSONSchemaProps) {
	field := parent.Properties[name]
	facts := []string{typeOf(field)}
	if slices.Contains(parent.Required, name) {
		facts = append(facts, "required")
	}
	if field.Default != nil {
		facts = append(facts, "default "+code(string(field.Default.Raw)))
	}
	p.row(code(path+"."+name), strings.Join(facts, ", "), field.Description)
}

func typeOf(field apiextensionsv1.JSONSchemaProps) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.XIntOrString:
		return "quantity"
	case field.Type == "":
		return "any"
	}
	return field.Type
}
