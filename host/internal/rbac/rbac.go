// Package rbac works out the roles that a plugin needs.
package rbac

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// Options are what neither a module nor its Plugin says.
type Options struct {
	Host v1alpha1.ServiceAccountReference
	// Namespaces are where its objects may be. With none, that is all.
	Namespaces []string
	// Bound are the resources that ProviderTypes will bind it to.
	Bound []schema.GroupResource
}

// verbs are the requests behind each verb of a grant. Reads come from watches, and what is applied is also pruned.
var verbs = map[string][]string{
	grant.Get: {"get", "list", "watch"}, grant.List: {"get", "list", "watch"},
	grant.Apply: {"get", "list", "watch", "create", "patch", "delete"}, grant.Adopt: {"get", "patch"},
	grant.Create: {"create"}, grant.Patch: {"get", "patch"}, grant.Delete: {"get", "list", "watch", "delete"},
	grant.Update: {"get", "update"}, grant.DeleteCollection: {"list", "deletecollection"},
}

// For returns the objects to apply, and what their reader should know.
func For(description *plugin.Description, spec v1alpha1.PluginSpec, options Options) (objects []runtime.Object, notes []string) {
	if spec.Source != nil {
		spec.Grants = grant.Explicit(spec.Grants)
	}
	set, host := grant.New(description.Name, description.Asked, spec.Grants), rules{}
	actor := host
	if account := spec.ServiceAccount; account.Name != "" {
		actor = rules{}
		host.add(target{namespace: account.Namespace, resource: "serviceaccounts", name: account.Name}, "impersonate")
		objects = append(objects, &corev1.ServiceAccount{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name},
		})
	}
	for _, secret := range secretsOf(spec) {
		host.add(target{namespace: secret.Namespace, resource: "secrets", name: secret.Name}, "get")
	}

	served, extended, notes := resourcesOf(description, set, options.Bound)
	for _, r := range served {
		host.add(target{group: r.Group, resource: r.Resource}, "get", "list", "watch", "patch")
		if slices.Contains(options.Bound, r) || ownsStatusOf(description, r) {
			host.add(target{group: r.Group, resource: r.Resource + "/status"}, "patch", "update")
		}
	}
	// One that is only in the fleet's clusters acts under their kubeconfigs.
	if len(description.Extends) > 0 || slices.ContainsFunc(description.Provides, func(p abi.Provides) bool { return !p.Fleet }) {
		rights := set.Rights()
		for _, right := range rights {
			actor.addRight(right, options.Namespaces)
		}
		if slices.ContainsFunc(rights, func(r grant.Right) bool { return r.Verb == grant.Apply }) {
			for _, r := range slices.Concat(served, extended) { // for clusters that check who may block an owner's deletion
				actor.addIn(options.Namespaces, target{group: r.Group, resource: r.Resource + "/finalizers"}, "update")
			}
		}
	}
	for _, crd := range description.CRDs {
		if !set.HasKind(grant.Install, crd.Group, crd.Kind) {
			continue
		}
		host.add(target{group: kube.CRDs.Group, resource: kube.CRDs.Plural}, "create") // which RBAC cannot hold to a name
		host.add(target{group: kube.CRDs.Group, resource: kube.CRDs.Plural, name: crd.Name}, "update")
		host.add(target{group: crd.Group, resource: crd.Plural}, "list") // to see what a change of the CRD would lose
		if len(crd.Versions) > 1 {                                       // to migrate its objects
			host.add(target{group: crd.Group, resource: crd.Plural}, "get", "patch")
			host.add(target{group: kube.CRDs.Group, resource: kube.CRDs.Plural + "/status", name: crd.Name}, "update")
		}
	}

	objects = append(objects, host.objects(description.Name, "", options.Host)...)
	if spec.ServiceAccount.Name != "" {
		objects = append(objects, actor.objects(description.Name, ":account", spec.ServiceAccount)...)
	}
	return objects, append(notes, notesOn(description, set)...)
}

func ownsStatusOf(description *plugin.Description, resource schema.GroupResource) bool {
	return slices.ContainsFunc(description.Provides, func(entry abi.Provides) bool {
		its, _ := description.ResourceOf(plugin.KeyOf(entry.APIVersion, entry.Kind, "").GroupKind)
		return its == resource && !plugin.OnlyReviews(&entry) && description.OwnsStatus(&entry)
	})
}

func secretsOf(spec v1alpha1.PluginSpec) []v1alpha1.SecretReference {
	secrets := []v1alpha1.SecretReference{spec.HTTP.ClientCertificate}
	if spec.Source != nil && spec.Source.OCI != nil {
		secrets = append(secrets, spec.Source.OCI.PullSecret)
	}
	return slices.DeleteFunc(secrets, func(s v1alpha1.SecretReference) bool { return s.Name == "" })
}

func resourcesOf(description *plugin.Description, set grant.Set, bound []schema.GroupResource) (served, extended []schema.GroupResource, notes []string) {
	for _, entry := range description.Provides {
		kind := plugin.KeyOf(entry.APIVersion, entry.Kind, "").GroupKind
		switch resource, isGuess := description.ResourceOf(kind); {
		case entry.Kind == "" && len(bound) == 0:
			notes = append(notes, fmt.Sprintf("provider %s serves the kinds that it is bound to; name them with --bind", entry.Name))
		case entry.Kind == "" || entry.Fleet || plugin.OnlyReviews(&entry) || !set.HasKind(grant.Provide, kind.Group, kind.Kind):
		case isGuess && strings.Contains(resource.Group, "."):
			notes = append(notes, fmt.Sprintf("kind %s is taken to be %s; if it is not, name it with --bind", entry.Kind, resource))
			fallthrough
		default:
			served = append(served, resource)
		}
	}
	for _, entry := range description.Extends {
		resource, _ := description.ResourceOf(schema.GroupKind{Group: entry.Group, Kind: entry.Kind})
		if !pipeline.IsReview(entry.Stage) {
			extended = append(extended, resource)
		}
	}
	return append(served, bound...), extended, notes
}

func notesOn(description *plugin.Description, set grant.Set) (notes []string) {
	if missing := set.Missing(); len(missing) > 0 {
		notes = append(notes, "it will not load, since its Plugin does not grant "+strings.Join(missing, ", "))
	}
	if slices.ContainsFunc(description.Provides, func(p abi.Provides) bool { return p.Fleet }) ||
		slices.ContainsFunc(description.Asked.Kube, func(rule v1alpha1.KubeGrant) bool { return len(rule.Clusters) > 0 }) {
		notes = append(notes, "what it does in workload clusters is left out; there it has the rights of each kubeconfig")
	}
	if len(description.Reviews) > 0 {
		notes = append(notes, "the API server calls its phases, for which the host needs the rights of the chart's value webhooks")
	}
	const clusterAdmin = "these roles amount to cluster admin; stagehost inspect says why"
	if slices.ContainsFunc(description.Reaches(), plugin.KindReach.IsClusterAdmin) {
		return append(notes, clusterAdmin)
	}
	for _, r := range set.Rights() {
		rule := v1alpha1.KubeGrant{APIGroups: []string{r.Group}, Resources: []string{r.Resource}, Verbs: []string{r.Verb}, Namespaces: []string{r.Namespace}}
		if r.Namespace == childset.AnyNamespace {
			rule.Scope = abi.ScopeCluster
		}
		if r.Name != "" {
			rule.ResourceNames = []string{r.Name}
		}
		if slices.ContainsFunc(grant.RisksOf(rule), func(risk grant.Risk) bool { return risk.ClusterAdmin }) {
			return append(notes, clusterAdmin)
		}
	}
	return notes
}

func (r rules) addRight(right grant.Right, homes []string) {
	namespaces := homes
	switch right.Namespace {
	case childset.AnyNamespace:
		namespaces = nil
	case "":
	default:
		namespaces = []string{right.Namespace}
	}
	t := target{group: right.Group, resource: right.Resource, name: right.Name}
	if right.Verb == grant.Create && right.Resource == "pods/exec" {
		r.addIn(namespaces, t, "get", "create") // a WebSocket begins as a GET
		return
	}
	if right.Verb == grant.Create {
		t.name = "" // a create has none when it is authorized
	}
	r.addIn(namespaces, t, verbs[right.Verb]...)

	// Without these the API server refuses any role that holds more than its writer does.
	if !slices.Contains([]string{grant.Apply, grant.Create, grant.Patch, grant.Update}, right.Verb) || right.Group != rbacv1.GroupName && right.Group != rbacv1.APIGroupAll {
		return
	}
	for _, role := range []string{"roles", "clusterroles"} {
		if right.Resource == rbacv1.ResourceAll || right.Resource == role {
			r.addIn(namespaces, target{group: rbacv1.GroupName, resource: role, name: t.name}, "escalate")
		}
		if right.Resource == rbacv1.ResourceAll || right.Resource == "rolebindings" || right.Resource == strings.TrimSuffix(role, "s")+"bindings" {
			r.addIn(namespaces, target{group: rbacv1.GroupName, resource: role}, "bind")
		}
	}
}
