package registrar

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/plan"
)

// TimeoutSeconds is how long the API server waits for an answer.
const TimeoutSeconds = 25

// webhook is the part that mutating and validating webhooks have in common.
type webhook = admissionregistrationv1.ValidatingWebhook

// configuration is a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
type configuration = admissionregistrationv1.ValidatingWebhookConfiguration

var resources = map[abi.Stage]kube.Resource{
	abi.StageMutate:   {Group: admissionregistrationv1.GroupName, Version: "v1", Kind: "MutatingWebhookConfiguration", Plural: "mutatingwebhookconfigurations"},
	abi.StageValidate: {Group: admissionregistrationv1.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations"},
}

func refOf(stage abi.Stage, name string) kube.Ref {
	ref := kube.Ref{Resource: resources[stage]}
	ref.Key.Name = name
	return ref
}

func newConfiguration(ref kube.Ref, hook webhook) configuration {
	hook.AdmissionReviewVersions = []string{"v1"}
	hook.SideEffects = new(admissionregistrationv1.SideEffectClassNone)
	return configuration{
		TypeMeta:   metav1.TypeMeta{APIVersion: ref.Resource.APIVersion(), Kind: ref.Resource.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: ref.Key.Name, Labels: map[string]string{"app.kubernetes.io/managed-by": "stagehost"}},
		Webhooks:   []webhook{hook},
	}
}

// demand is what the phases of one stage need of its webhook, in all the versions that serve.
type demand struct {
	plugins    []string
	operations abi.Operations
	// isRequired is set if a request must not pass unseen.
	isRequired   bool
	inKubeSystem bool
	// selectors has each that differs.
	selectors []string
}

func demandOf(p *plan.Plan, stage abi.Stage) (d demand) {
	for _, assembly := range p.InUse() {
		for _, step := range assembly.Pipeline.Called(stage) {
			d.plugins = lists.Union(d.plugins, step.Plugin)
			d.operations |= step.RunsOn()
			d.isRequired = d.isRequired || !step.Optional && !step.IgnoreFailure
			d.selectors = lists.Union(d.selectors, assembly.Selector.String())
		}
		d.inKubeSystem = d.inKubeSystem || len(assembly.CalledIn(p.Key.GroupKind, stage, metav1.NamespaceSystem)) > 0
	}
	return d
}

// webhookFor has no client config yet.
func webhookFor(stage abi.Stage, resource kube.Resource, d demand, ownNamespace string, finalizers []string) webhook {
	rule := admissionregistrationv1.RuleWithOperations{Rule: admissionregistrationv1.Rule{
		APIGroups: []string{resource.Group}, APIVersions: []string{resource.Version}, Resources: []string{resource.Plural},
	}}
	for _, operation := range d.operations.List() {
		rule.Operations = append(rule.Operations, admissionregistrationv1.OperationType(operation))
	}
	hook := webhook{
		Name:            string(stage) + ".stagehost.dev",
		Rules:           []admissionregistrationv1.RuleWithOperations{rule},
		MatchPolicy:     new(admissionregistrationv1.Equivalent),
		FailurePolicy:   new(admissionregistrationv1.Ignore),
		TimeoutSeconds:  new(int32(TimeoutSeconds)),
		MatchConditions: matchConditions(resource, finalizers),
	}
	if d.isRequired {
		hook.FailurePolicy = new(admissionregistrationv1.Fail)
	}
	var spared []string
	if ownNamespace != "" {
		spared = append(spared, ownNamespace)
	}
	if !d.inKubeSystem {
		spared = lists.Union(spared, metav1.NamespaceSystem)
	}
	if len(spared) > 0 {
		hook.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: spared},
		}}
	}
	if len(d.selectors) == 1 {
		hook.ObjectSelector = labelSelectorOf(d.selectors[0])
	}
	return hook
}

var operators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
	selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// labelSelectorOf leaves out what a webhook cannot select by. The review checks the whole selector.
func labelSelectorOf(text string) *metav1.LabelSelector {
	requirements, _ := labels.ParseToRequirements(text) // checked at load
	selector := &metav1.LabelSelector{}
	for _, r := range requirements {
		if operator, known := operators[r.Operator()]; known {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
				Key: r.Key(), Operator: operator, Values: r.Values().List(),
			})
		}
	}
	return selector
}

// matchConditions keep from the host what must go through even while it is down. The API server works them out.
func matchConditions(resource kube.Resource, finalizers []string) []admissionregistrationv1.MatchCondition {
	conditions := []admissionregistrationv1.MatchCondition{{Name: "more-than-bookkeeping", Expression: changesMoreThanMarks(finalizers)}}
	switch {
	case resource.GroupResource() == kube.CRDs.GroupResource():
		conditions = append(conditions, admissionregistrationv1.MatchCondition{
			Name: "not-the-hosts-own", Expression: `!has(request.name) || !request.name.matches('^[a-z]+[.]stagehost[.]dev$')`,
		})
	case resource.Plural == probeResource.Plural:
		conditions = append(conditions, admissionregistrationv1.MatchCondition{Name: "not-a-probe", Expression: `!has(request.dryRun) || !request.dryRun`})
	}
	return conditions
}

// changesMoreThanMarks is CEL that is false for an update which only removes finalizers or owner references, adds the
// host's finalizers, or changes labels and annotations of stagehost.dev.
func changesMoreThanMarks(finalizers []string) string {
	ours, _ := json.Marshal(append([]string{}, slices.Sorted(slices.Values(finalizers))...)) // strings
	const (
		current = "object.metadata."
		old     = "oldObject.metadata."
	)
	differs := func(a, b, field string) string {
		return fmt.Sprintf("(has(%[1]s%[3]s) && %[1]s%[3]s.exists(k, !k.startsWith('%[4]s') && !(has(%[2]s%[3]s) && k in %[2]s%[3]s && %[1]s%[3]s[k] == %[2]s%[3]s[k])))",
			a, b, field, kube.ReservedPrefix)
	}
	return strings.Join([]string{
		"request.operation != 'UPDATE'",
		"object.exists(k, k != 'metadata' && !(k in oldObject && object[k] == oldObject[k]))",
		"oldObject.exists(k, !(k in object))",
		differs(current, old, "labels"),
		differs(old, current, "labels"),
		differs(current, old, "annotations"),
		differs(old, current, "annotations"),
		fmt.Sprintf("(has(%[1]sfinalizers) && %[1]sfinalizers.exists(f, !f.startsWith('%[3]s') && !(f in %[4]s) && !(has(%[2]sfinalizers) && f in %[2]sfinalizers)))",
			current, old, kube.ReservedPrefix, ours),
		fmt.Sprintf("(has(%[1]sownerReferences) && %[1]sownerReferences.exists(r, !(has(%[2]sownerReferences) && %[2]sownerReferences.exists(o, o.uid == r.uid))))",
			current, old),
	}, " ||\n")
}
