package rbac

import (
	"cmp"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// labelRolesOf finds a plugin's roles again, to delete them.
const labelRolesOf = kube.ReservedPrefix + "roles-of"

// target is cluster-wide if it has no namespace, and of any object if it has no name.
type target struct{ namespace, group, resource, name string }

// rules hold the verbs that one subject needs.
type rules map[target]sets.Set[string]

func (r rules) add(t target, verbs ...string) {
	r[t] = sets.New(verbs...).Union(r[t])
}

func (r rules) addIn(namespaces []string, t target, verbs ...string) {
	if len(namespaces) == 0 {
		r.add(t, verbs...)
	}
	for _, t.namespace = range namespaces {
		r.add(t, verbs...)
	}
}

// byNamespace merges the rules that differ only in their resource, or only in their name.
func (r rules) byNamespace() map[string][]rbacv1.PolicyRule {
	merged := map[string][]rbacv1.PolicyRule{}
	for _, t := range slices.SortedFunc(maps.Keys(r), func(a, b target) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.resource, b.resource), cmp.Compare(a.name, b.name))
	}) {
		list, verbs := merged[t.namespace], sets.List(r[t])
		i := slices.IndexFunc(list, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == t.group && slices.Equal(rule.Verbs, verbs) && (rule.ResourceNames == nil) == (t.name == "") && (t.name == "" || rule.Resources[0] == t.resource)
		})
		if i < 0 {
			i, list = len(list), append(list, rbacv1.PolicyRule{APIGroups: []string{t.group}, Verbs: verbs})
		}
		if !slices.Contains(list[i].Resources, t.resource) {
			list[i].Resources = append(list[i].Resources, t.resource)
		}
		merged[t.namespace] = list
		if t.name != "" {
			list[i].ResourceNames = append(list[i].ResourceNames, t.name)
		}
	}
	return merged
}

// objects always has the ClusterRole, so that applying them withdraws what an earlier one gave.
func (r rules) objects(pluginName, suffix string, account v1alpha1.ServiceAccountReference) (objects []runtime.Object) {
	name, subjects := "stagehost:plugin:"+pluginName+suffix, []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	merged := r.byNamespace()
	for _, namespace := range sets.List(sets.KeySet(merged).Insert("")) {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{labelRolesOf: pluginName}}
		role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}
		if namespace != "" {
			objects = append(objects, &rbacv1.Role{TypeMeta: kind(role.Kind), ObjectMeta: meta, Rules: merged[namespace]},
				&rbacv1.RoleBinding{TypeMeta: kind("RoleBinding"), ObjectMeta: meta, RoleRef: role, Subjects: subjects})
			continue
		}
		role.Kind = "ClusterRole"
		objects = append(objects, &rbacv1.ClusterRole{TypeMeta: kind(role.Kind), ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{}, merged[""]...)},
			&rbacv1.ClusterRoleBinding{TypeMeta: kind("ClusterRoleBinding"), ObjectMeta: meta, RoleRef: role, Subjects: subjects})
	}
	return objects
}
