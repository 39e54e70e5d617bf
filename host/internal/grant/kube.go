package grant

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

// The kube verbs.
const (
	Get    = "get"
	List   = "list"
	Apply  = "apply"
	Adopt  = "adopt"
	Create = "create"
	Patch  = "patch"
	Delete = "delete"
)

// The verbs that only an imported operator has, and that mean what they do in RBAC. A wildcard that a plugin asks for leaves them out.
const (
	Update           = "update"
	DeleteCollection = "deletecollection"
)

// OperatorVerbs are those.
var OperatorVerbs = []string{Update, DeleteCollection}

var (
	kubeVerbs = []string{Get, List, Apply, Adopt, Create, Patch, Delete}
	// grantableVerbs are what a wildcard in spec.grants stands for.
	grantableVerbs = slices.Concat(kubeVerbs, OperatorVerbs)
)

// maxCombinations bounds the work of comparing what a module asks for with what it is granted.
const maxCombinations = 20_000

// Access is one kube request.
type Access struct {
	Verb  string
	Group string
	// Resource is a plural, or "plural/subresource".
	Resource string
	// Name is empty for a list, and for a create with a generated name.
	Name string
	// Namespace is empty for a cluster-scoped object and for all namespaces. A Namespace lies in itself.
	Namespace string
	// Namespaced is whether the resource is.
	Namespaced bool
	// Home is the reconciled object's namespace.
	Home string
	// Cluster is empty for the reconciled object's own.
	Cluster string
	// Tenant is what {namespace} stands for in the name of a cluster.
	Tenant string
}

// Reach is how far the rules that allow an access extend, which is as far as a watch for it may.
type Reach struct {
	// Namespace is a namespace, * for the whole cluster, or empty for the reconciled object's.
	Namespace string
	// Name is set if the rules list names.
	Name string
}

// Kube checks an access.
func (s Set) Kube(a Access) (Reach, error) {
	asked, isAsked := reachOf(s.asked.Kube, a)
	granted, isGranted := reachOf(s.granted.Kube, a)
	if !isAsked || !isGranted {
		action := a.Verb + " " + strings.TrimSuffix(a.Resource+"."+a.Group, ".")
		rule := v1alpha1.KubeGrant{APIGroups: []string{a.Group}, Resources: []string{a.Resource}, Verbs: []string{a.Verb}}
		switch a.Namespace {
		case "":
			action, rule.Scope = action+" at cluster scope", abi.ScopeCluster
		case a.Home:
			action += " in namespace " + a.Namespace
		default:
			action, rule.Namespaces = action+" in namespace "+a.Namespace, []string{a.Namespace}
		}
		if a.Cluster != "" {
			action, rule.Clusters = action+" of cluster "+a.Cluster, []string{a.Cluster}
		}
		return Reach{}, s.deny(action, isAsked, "kube", rule)
	}
	if granted.width() < asked.width() {
		asked.Namespace = granted.Namespace
	}
	return Reach{asked.Namespace, cmp.Or(asked.Name, granted.Name)}, nil
}

// width orders reaches by their namespaces. The object's own comes first, because it serves for every object.
func (r Reach) width() int {
	switch r.Namespace {
	case "":
		return 0
	case wildcard:
		return 2
	}
	return 1
}

func reachOf(rules []v1alpha1.KubeGrant, a Access) (best Reach, allowed bool) {
	for _, rule := range rules {
		if !coversTarget(rule, a) {
			continue
		}
		var reach Reach
		switch {
		case rule.Scope == abi.ScopeCluster, a.Namespaced && slices.Contains(rule.Namespaces, wildcard):
			reach.Namespace = wildcard
		case a.Namespace != "" && slices.Contains(rule.Namespaces, a.Namespace):
			reach.Namespace = a.Namespace
		case a.Namespace == "" || a.Namespace != a.Home || len(rule.Namespaces) > 0:
			continue
		}
		if len(rule.ResourceNames) > 0 {
			reach.Name = a.Name
		}
		if !allowed || reach.width() < best.width() {
			best, allowed = reach, true
		}
	}
	return best, allowed
}

// coversTarget checks all but the namespace.
func coversTarget(rule v1alpha1.KubeGrant, a Access) bool {
	_, subresource, _ := strings.Cut(a.Resource, "/")
	return covers(rule.Verbs, a.Verb) && coversGroup(rule.APIGroups, a.Group) &&
		(covers(rule.Resources, a.Resource) || subresource != "" && slices.Contains(rule.Resources, wildcard+"/"+subresource)) &&
		(len(rule.ResourceNames) == 0 || a.Name != "" && slices.Contains(rule.ResourceNames, a.Name)) &&
		(a.Cluster == "" && len(rule.Clusters) == 0 || a.Cluster != "" && coversCluster(rule, a.Cluster, a.Tenant))
}

// uncoveredKube returns the parts of a rule that the granted rules do not cover, one for each resource.
func uncoveredKube(rule v1alpha1.KubeGrant, granted []v1alpha1.KubeGrant) []v1alpha1.KubeGrant {
	if rule.Optional {
		return nil
	}
	verbs := rule.Verbs
	if slices.Contains(verbs, wildcard) {
		verbs = kubeVerbs
	}
	var uncovered []v1alpha1.KubeGrant
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			lacking := rule
			lacking.APIGroups, lacking.Resources, lacking.Verbs = []string{group}, []string{resource}, nil
			for _, verb := range verbs {
				if !coversEverywhere(granted, rule, Access{Verb: verb, Group: group, Resource: resource}) {
					lacking.Verbs = append(lacking.Verbs, verb)
				}
			}
			if len(lacking.Verbs) > 0 {
				uncovered = append(uncovered, lacking)
			}
		}
	}
	return uncovered
}

// coversEverywhere tries an access with each name, namespace and cluster of the rule that asks for it.
func coversEverywhere(granted []v1alpha1.KubeGrant, rule v1alpha1.KubeGrant, a Access) bool {
	// No namespace has this name, so only rules for the object's own or for every namespace cover it.
	const anyHome = "(own)"
	namespaces := orElse(rule.Namespaces, anyHome)
	a.Tenant, a.Home, a.Namespaced = namespaceVariable, anyHome, rule.Scope != abi.ScopeCluster
	if rule.Scope == abi.ScopeCluster {
		namespaces = []string{""}
	}
	for _, a.Name = range orElse(rule.ResourceNames, "") {
		for _, a.Cluster = range orElse(rule.Clusters, "") {
			for _, a.Namespace = range namespaces {
				if _, allowed := reachOf(granted, a); !allowed {
					return false
				}
			}
		}
	}
	return true
}

func orElse(values []string, fallback string) []string {
	if len(values) == 0 {
		return []string{fallback}
	}
	return values
}

func validateKube(rule v1alpha1.KubeGrant, moreVerbs []string, budget *int) error {
	switch {
	case len(rule.APIGroups) == 0:
		return errors.New(`apiGroups is empty; the core group is ""`)
	case len(rule.Resources) == 0 || len(rule.Verbs) == 0:
		return errors.New("resources and verbs must both be set")
	case rule.Scope != "" && rule.Scope != abi.ScopeCluster && rule.Scope != "namespace":
		return fmt.Errorf(`scope is %q, not "cluster" or "namespace"`, rule.Scope)
	}
	for _, verb := range rule.Verbs {
		if !slices.Contains(kubeVerbs, verb) && !slices.Contains(moreVerbs, verb) && verb != wildcard {
			return fmt.Errorf("verb %q is not one of %s; reads are watched by themselves, and apply covers update", verb, strings.Join(kubeVerbs, ", "))
		}
	}
	if slices.Contains(rule.Clusters, "") {
		return errors.New("a cluster has no name; a rule with no clusters holds in the object's own")
	}
	combinations := 1
	for _, values := range [][]string{rule.APIGroups, rule.Resources, rule.ResourceNames, rule.Verbs, rule.Namespaces, rule.Clusters} {
		combinations = min(combinations*max(len(values), 1), maxCombinations+1)
	}
	*budget -= combinations
	if *budget < 0 {
		return fmt.Errorf("the rules make more than %d combinations; use wildcards", maxCombinations)
	}
	return nil
}
