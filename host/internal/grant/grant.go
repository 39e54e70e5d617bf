// Package grant decides what a plugin may do: whatever it both asked for and was granted.
package grant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

const wildcard = "*"

// Set is one plugin's rights. The zero value allows nothing.
type Set struct {
	plugin         string
	asked, granted v1alpha1.Grants
	// IsImported is set for an operator, whose permissions come from the flags of stagehost import.
	IsImported bool
}

// New returns the rights of a trusted plugin: where granted is nil, or leaves out kinds, it gets what it asks for.
func New(plugin string, asked v1alpha1.Grants, granted *v1alpha1.Grants) Set {
	s := Set{plugin: plugin, asked: asked, granted: asked}
	if granted != nil {
		s.granted = *granted
		if granted.Kinds == nil {
			s.granted.Kinds = asked.Kinds
		}
	}
	return s
}

// Explicit returns the grants of a plugin that is not trusted, and so gets nothing that they leave out.
func Explicit(granted *v1alpha1.Grants) *v1alpha1.Grants {
	explicit := *cmp.Or(granted, &v1alpha1.Grants{})
	explicit.Kinds = append([]v1alpha1.KindGrant{}, explicit.Kinds...)
	return &explicit
}

// Denied is a request outside a plugin's grants.
type Denied struct{ message string }

func (d *Denied) Error() string { return d.message }

func (s Set) deny(action string, asked bool, field string, rule any) *Denied {
	where := "its permissions." + field
	switch {
	case asked:
		where = "spec.grants." + field + " of its Plugin"
	case s.IsImported && field == "http":
		where = "its origins with --http, and import it again"
	case s.IsImported:
		where = "its RBAC, and import it again"
	}
	return &Denied{fmt.Sprintf("plugin %s has no grant to %s; add %s to %s", s.plugin, action, compact(rule), where)}
}

func compact(rule any) string {
	text, _ := json.Marshal(rule) // plain structs
	return string(text)
}

// Missing lists what the plugin asks for, does not mark optional, and is not granted, each in the form of a grant.
func (s Set) Missing() []string {
	var missing []string
	for _, rule := range s.asked.Kube {
		for _, lacking := range uncoveredKube(rule, s.granted.Kube) {
			missing = append(missing, "kube "+compact(lacking))
		}
	}
	for _, rule := range s.asked.HTTP {
		if !rule.Optional && !coversOrigin(s.granted, rule.Origin) {
			missing = append(missing, "http "+compact(rule))
		}
	}
	for _, rule := range s.asked.TCP {
		if !rule.Optional && !coversAddress(s.granted, rule.Address) {
			missing = append(missing, "tcp "+compact(rule))
		}
	}
	for _, rule := range s.asked.State {
		if !rule.Optional && !allowsState(s.granted.State, rule.Key, rule.Write) {
			missing = append(missing, "state "+compact(rule))
		}
	}
	for _, rule := range s.asked.Kinds {
		rule.Verbs = slices.DeleteFunc(slices.Clone(rule.Verbs), func(verb string) bool {
			return rule.Kind == wildcard || allowsKind(s.granted.Kinds, verb, rule.Group, rule.Kind) // a binding is checked when it is made
		})
		if len(rule.Verbs) > 0 && !rule.Optional {
			missing = append(missing, "kinds "+compact(rule))
		}
	}
	return missing
}

// State checks access to a key of the form "plugin/key".
func (s Set) State(key string, write bool) error {
	if strings.HasPrefix(key, s.plugin+"/") {
		return nil
	}
	asked := allowsState(s.asked.State, key, write)
	if asked && allowsState(s.granted.State, key, write) {
		return nil
	}
	action := "read state "
	if write {
		action = "write state "
	}
	return s.deny(action+key, asked, "state", v1alpha1.StateGrant{Key: key, Write: write})
}

func allowsState(rules []v1alpha1.StateGrant, key string, write bool) bool {
	owner, _, _ := strings.Cut(key, "/")
	return slices.ContainsFunc(rules, func(rule v1alpha1.StateGrant) bool {
		return (rule.Key == key || rule.Key == owner+"/"+wildcard) && (rule.Write || !write)
	})
}

// The parts that a plugin can take in reconciling a kind.
const (
	Provide = "provide"
	Extend  = "extend"
	Replace = "replace"
	Bind    = "bind"
	Install = "install"
	Fleet   = "fleet"
	Operate = "operate"
)

// Binding checks that a kindless entry of the plugin may serve a kind. The verbs of the stages mutate, validate and
// convert are the names of those.
func (s Set) Binding(group, kind string, verbs ...string) error {
	verbs = slices.DeleteFunc(append([]string{Bind}, verbs...), func(verb string) bool { return s.HasKind(verb, group, kind) })
	if len(verbs) == 0 {
		return nil
	}
	return s.deny("be bound to kind "+kind, true, "kinds", v1alpha1.KindGrant{Group: group, Kind: kind, Verbs: verbs})
}

// HasKindInKubeSystem reports whether mutate or validate holds in that namespace too.
func (s Set) HasKindInKubeSystem(verb, group, kind string) bool {
	return slices.ContainsFunc(s.granted.Kinds, func(rule v1alpha1.KindGrant) bool {
		return rule.KubeSystem && allowsKind([]v1alpha1.KindGrant{rule}, verb, group, kind)
	})
}

func allowsKind(rules []v1alpha1.KindGrant, verb, group, kind string) bool {
	return slices.ContainsFunc(rules, func(rule v1alpha1.KindGrant) bool {
		return coversGroup([]string{rule.Group}, group) && covers([]string{rule.Kind}, kind) && covers(rule.Verbs, verb)
	})
}

func covers(values []string, value string) bool {
	return slices.Contains(values, value) || slices.Contains(values, wildcard)
}

// coversGroup keeps wildcards off the host's own group, whose objects decide what runs and with what rights.
func coversGroup(groups []string, group string) bool {
	return slices.Contains(groups, group) || group != v1alpha1.GroupVersion.Group && slices.Contains(groups, wildcard)
}

// FromPermissions checks a description's permissions, and returns them in the form of grants.
func FromPermissions(permissions abi.Permissions, moreVerbs ...string) (v1alpha1.Grants, error) {
	var grants v1alpha1.Grants
	budget := maxCombinations
	for i, rule := range permissions.Kube {
		if err := validateKube(v1alpha1.KubeGrant(rule), moreVerbs, &budget); err != nil {
			return grants, fmt.Errorf("permissions.kube[%d]: %w", i, err)
		}
		grants.Kube = append(grants.Kube, v1alpha1.KubeGrant(rule))
	}
	for i, rule := range permissions.HTTP {
		if _, err := parseOrigin(rule.Origin); err != nil {
			return grants, fmt.Errorf("permissions.http[%d]: %w", i, err)
		}
		grants.HTTP = append(grants.HTTP, v1alpha1.HTTPGrant(rule))
	}
	for i, rule := range permissions.TCP {
		if _, err := parseAddress(rule.Address); err != nil {
			return grants, fmt.Errorf("permissions.tcp[%d]: %w", i, err)
		}
		grants.TCP = append(grants.TCP, v1alpha1.TCPGrant(rule))
	}
	for i, rule := range permissions.State {
		if owner, key, _ := strings.Cut(rule.Key, "/"); owner == "" || key == "" {
			return grants, fmt.Errorf(`permissions.state[%d]: key %q is not of the form "plugin/key"`, i, rule.Key)
		}
		grants.State = append(grants.State, v1alpha1.StateGrant(rule))
	}
	return grants, nil
}
