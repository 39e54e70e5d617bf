package importer

import (
	"fmt"
	"net/url"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

const mutatingKind = "MutatingWebhookConfiguration"

// grantVerbs are what each verb of RBAC becomes. The host watches whatever may be listed.
var grantVerbs = map[string][]string{
	"get":              {grant.Get},
	"list":             {grant.List},
	"watch":            {grant.List},
	"create":           {grant.Create},
	"update":           {grant.Update},
	"patch":            {grant.Patch},
	"delete":           {grant.Delete},
	"deletecollection": {grant.DeleteCollection},
	rbacv1.VerbAll:     {grant.Get, grant.List, grant.Create, grant.Update, grant.Patch, grant.Delete, grant.DeleteCollection},
}

// rulesOf also names what is in the role, and is no request that the host could check.
func rulesOf(role rbacv1.Role) (rules []abi.KubeRule, unchecked []string, _ error) {
	if role.Kind == "Role" && role.Namespace == "" {
		return nil, nil, fmt.Errorf("--rbac: Role %s has no namespace; give it the one that it is installed in", role.Name)
	}
	for _, policy := range role.Rules {
		if len(policy.Resources) == 0 { // the operator may read discovery and the version, and no other path
			continue
		}
		rule := abi.KubeRule{APIGroups: policy.APIGroups, Resources: policy.Resources, ResourceNames: policy.ResourceNames, Scope: abi.ScopeCluster}
		if role.Kind == "Role" {
			rule.Scope, rule.Namespaces = "", []string{role.Namespace}
		}
		for _, verb := range policy.Verbs {
			rule.Verbs = lists.Union(rule.Verbs, grantVerbs[verb]...)
			if grantVerbs[verb] == nil {
				unchecked = lists.Union(unchecked, "verb "+verb)
			}
		}
		if len(rule.Verbs) > 0 {
			rules = append(rules, rule)
		}
	}
	return rules, unchecked, nil
}

func webhooksOf(configuration admissionregistrationv1.MutatingWebhookConfiguration) (hooks []wire.Webhook) {
	for _, declared := range configuration.Webhooks {
		hook := wire.Webhook{
			Name:           declared.Name,
			Path:           pathOf(declared.ClientConfig),
			IsMutating:     configuration.Kind == mutatingKind,
			IgnoresFailure: ptr.Deref(declared.FailurePolicy, "") == admissionregistrationv1.Ignore,
		}
		if selector, err := metav1.LabelSelectorAsSelector(declared.ObjectSelector); err != nil {
			hook.Unsupported = append(hook.Unsupported, "objectSelector, which is not valid")
		} else {
			hook.Selector = selector.String()
		}
		if selector := declared.NamespaceSelector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
			hook.Unsupported = append(hook.Unsupported, "namespaceSelector")
		}
		if len(declared.MatchConditions) > 0 {
			hook.Unsupported = append(hook.Unsupported, "matchConditions")
		}
		if ptr.Deref(declared.ReinvocationPolicy, "") == admissionregistrationv1.IfNeededReinvocationPolicy {
			hook.Unsupported = append(hook.Unsupported, "reinvocationPolicy")
		}
		for _, rule := range declared.Rules {
			hooks = addRule(hooks, hook, rule)
		}
	}
	return hooks
}

// addRule adds the webhook for each resource of a rule. Two rules for one resource become one.
func addRule(hooks []wire.Webhook, hook wire.Webhook, rule admissionregistrationv1.RuleWithOperations) []wire.Webhook {
	operations := []abi.Operation{abi.OperationCreate, abi.OperationUpdate, abi.OperationDelete}
	for _, operation := range operations {
		isNamed := slices.Contains(rule.Operations, admissionregistrationv1.OperationType(operation))
		switch {
		case !isNamed && !slices.Contains(rule.Operations, admissionregistrationv1.OperationAll):
		case operation == abi.OperationDelete && hook.IsMutating:
			hook.Unsupported = lists.Union(hook.Unsupported, "operation DELETE")
		default:
			hook.Operations = append(hook.Operations, string(operation))
		}
	}
	if slices.Contains(rule.Operations, admissionregistrationv1.Connect) {
		hook.Unsupported = lists.Union(hook.Unsupported, "operation CONNECT")
	}
	for _, hook.Group = range rule.APIGroups {
		for _, hook.Version = range rule.APIVersions {
			for _, hook.Resource = range rule.Resources {
				i := slices.IndexFunc(hooks, func(other wire.Webhook) bool {
					return other.Name == hook.Name && other.Group == hook.Group && other.Version == hook.Version && other.Resource == hook.Resource
				})
				if i < 0 {
					hooks = append(hooks, hook)
					continue
				}
				hooks[i].Operations = lists.Union(hooks[i].Operations, hook.Operations...)
				hooks[i].Unsupported = lists.Union(hooks[i].Unsupported, hook.Unsupported...)
			}
		}
	}
	return hooks
}

func pathOf(config admissionregistrationv1.WebhookClientConfig) string {
	if config.Service != nil {
		return ptr.Deref(config.Service.Path, "/")
	}
	parsed, err := url.Parse(ptr.Deref(config.URL, ""))
	if err != nil {
		return ""
	}
	return parsed.Path
}
