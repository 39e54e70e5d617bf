package grant

import (
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
)

// Risk is a way in which a permission gives more than it seems to.
type Risk struct {
	// ClusterAdmin is set if it can be turned into full control of the cluster.
	ClusterAdmin bool   `json:"clusterAdmin"`
	Why          string `json:"why"`
}

var (
	reads  = []string{Get, List}
	writes = []string{Apply, Create, Patch, Update}
)

// escalation is a known way up. Resources are "plural.group". One that is namespaced gives the cluster if it holds
// in a namespace of the plugin's choosing or in kube-system, and else what the namespace has.
type escalation struct {
	resources  string
	verbs      []string
	namespaced bool
	why        string
}

var escalations = []escalation{
	{"clusterrolebindings.rbac.authorization.k8s.io clusterroles.rbac.authorization.k8s.io", writes, false, "can hand out any right that the host has"},
	{"plugins.stagehost.dev", writes, false, "can change its own grants"},
	{"mutatingwebhookconfigurations.admissionregistration.k8s.io mutatingadmissionpolicies.admissionregistration.k8s.io", writes, false, "can rewrite what others store"},
	{"validatingwebhookconfigurations.admissionregistration.k8s.io", writes, false, "can be sent every Secret as it is written"},
	{"apiservices.apiregistration.k8s.io customresourcedefinitions.apiextensions.k8s.io", writes, false, "can put a server of its own behind an API"},
	{"certificatesigningrequests/approval.certificates.k8s.io", writes, false, "can approve a certificate for any user"},
	{"persistentvolumes. nodes.", writes, false, "can get at the files or the Pods of any node"},
	{"rolebindings.rbac.authorization.k8s.io roles.rbac.authorization.k8s.io", writes, true, "can hand out the host's rights"},
	{"pods. pods/ephemeralcontainers. replicationcontrollers. deployments.apps daemonsets.apps statefulsets.apps replicasets.apps jobs.batch cronjobs.batch",
		writes, true, "can run Pods as any service account, privileged ones too unless admission forbids that"},
	{"pods/exec.", []string{Create}, true, "can run commands in Pods, and so act as their service accounts"},
	{"secrets.", slices.Concat(reads, writes), true, "can read Secrets, or have service account tokens put in one"},
}

// RisksOf returns what a rule amounts to.
func RisksOf(rule v1alpha1.KubeGrant) (risks []Risk) {
	if rule.Scope == abi.ScopeCluster && len(rule.ResourceNames) == 0 && allowsAny(rule, "*.*", writes) {
		return []Risk{{true, "can write any object"}}
	}
	wide := rule.Scope == abi.ScopeCluster || covers(rule.Namespaces, "kube-system")
	for _, e := range escalations {
		if !e.namespaced && rule.Scope != abi.ScopeCluster || !allowsAny(rule, e.resources, e.verbs) {
			continue
		}
		// Naming the objects narrows a read, but not what may be written into them.
		risks = append(risks, Risk{ClusterAdmin: wide && (len(rule.ResourceNames) == 0 || allowsAny(rule, e.resources, writes)), Why: e.why})
	}
	return risks
}

// WritesBindings reports whether a rule lets a plugin bind itself to kinds.
func WritesBindings(rule v1alpha1.KubeGrant) bool {
	return rule.Scope == abi.ScopeCluster && allowsAny(rule, "providertypes.stagehost.dev", writes)
}

func allowsAny(rule v1alpha1.KubeGrant, resources string, verbs []string) bool {
	rule.ResourceNames, rule.Clusters = nil, nil
	return slices.ContainsFunc(strings.Fields(resources), func(name string) bool {
		resource, group, _ := strings.Cut(name, ".")
		return slices.ContainsFunc(verbs, func(verb string) bool {
			return coversTarget(rule, Access{Verb: verb, Group: group, Resource: resource})
		})
	})
}

// ReachesSecrets reports whether the plugin may come by secrets: from the cluster, a Pod or another server, or in another's state.
func (s Set) ReachesSecrets() bool {
	reaches := func(g v1alpha1.Grants) bool {
		return len(g.HTTP)+len(g.TCP)+len(g.State) > 0 ||
			slices.ContainsFunc(g.Kube, func(rule v1alpha1.KubeGrant) bool { return allowsAny(rule, "secrets. pods/exec.", grantableVerbs) })
	}
	return reaches(s.asked) && reaches(s.granted)
}
