// Package graph compiles the spec of a ResourceGraphDefinition into a CRD and what its instances need.
package graph

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// Format is the version of [Graph], which bindings store. Format 1 has no waves, and no schema for bytes.
const Format = 2

// The names that expressions have besides ids and iterators.
const (
	Instance = "schema"
	Each     = "each"
)

// KroValues gives expressions the types that they have in kro.
var KroValues = abi.CELOptions{Formats: true, Doubles: true}

// Graph is a definition that has been checked.
type Graph struct {
	Format int `json:"format"`
	// Labels go on each instance.
	Labels map[string]string `json:"labels"`
	// Nodes come after those that they depend on.
	Nodes  []*Node         `json:"nodes"`
	Status json.RawMessage `json:"status,omitempty"`
	// Conditions are expressions. If there are any, an instance shows no other condition.
	Conditions []string `json:"conditions,omitempty"`
	// Uses holds the variables of each expression.
	Uses map[string][]string `json:"uses"`
	// Schemas are as cel_check gave them.
	Schemas map[string]json.RawMessage `json:"schemas,omitempty"`
	// AsText are the expressions that work only where bytes are base64 text.
	AsText []string `json:"asText,omitempty"`
	// GiveBytes are the expressions that fill a field which is or holds bytes.
	GiveBytes []string `json:"giveBytes,omitempty"`
}

// Node is one resource, or a collection.
type Node struct {
	ID string `json:"id"`
	// Template is the externalRef of an external node.
	Template     json.RawMessage `json:"template"`
	External     bool            `json:"external,omitempty"`
	Collection   bool            `json:"collection,omitempty"`
	ForEach      []Dimension     `json:"forEach,omitempty"`
	IncludeWhen  []string        `json:"includeWhen,omitempty"`
	ReadyWhen    []string        `json:"readyWhen,omitempty"`
	Dependencies []string        `json:"dependencies,omitempty"`
	// Wave counts from 1. The highest is deleted first.
	Wave int `json:"wave,omitempty"`
}

// Dimension names the items of a list.
type Dimension struct {
	Name string `json:"name"`
	List string `json:"list"`
}

// ReadsSecret reports whether an expression uses a Secret, or an item of a list that is made from one.
func (g *Graph) ReadsSecret(expression string) bool {
	uses := func(expression, name string) bool { return slices.Contains(g.Uses[expression], name) }
	for _, secret := range g.Nodes {
		if gjson.GetBytes(secret.Template, "kind").Str != "Secret" {
			continue
		}
		isItem := func(d Dimension) bool { return uses(expression, d.Name) && uses(d.List, secret.ID) }
		hasItem := func(node *Node) bool { return slices.ContainsFunc(node.ForEach, isItem) }
		if uses(expression, secret.ID) || slices.ContainsFunc(g.Nodes, hasItem) {
			return true
		}
	}
	return false
}

// Upgrade makes a stored graph fit to run, and reports whether its format is known. One of format 1 gives what it always
// gave, until its definition's next pass replaces it.
func (g *Graph) Upgrade() bool {
	if g.Format == 1 {
		for expression := range g.Uses {
			g.AsText = append(g.AsText, expression)
		}
		setWaves(g.Nodes)
	}
	return g.Format == 1 || g.Format == Format
}
