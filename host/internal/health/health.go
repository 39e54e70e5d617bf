// Package health is the conditions of Plugins and ProviderTypes, with their reasons. It is pure.
package health

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/host/internal/pipeline"
)

// Report is one condition of a Plugin or a ProviderType.
type Report struct {
	IsReady         bool
	Reason, Message string
}

// MaxMessage is the size to which a message is cut.
const MaxMessage = 8192

// Ready returns a condition that is true.
func Ready(reason, message string) Report { return Report{true, reason, message} }

// NotReady returns a condition that is false.
func NotReady(reason, message string) Report { return Report{false, reason, message} }

// Of returns the Ready condition, or the zero value.
func Of(conditions []metav1.Condition) Report {
	c := meta.FindStatusCondition(conditions, pipeline.ConditionReady)
	if c == nil {
		return Report{}
	}
	return Report{c.Status == metav1.ConditionTrue, c.Reason, c.Message}
}

// Set stores the report as the Ready condition.
func (r Report) Set(conditions *[]metav1.Condition, generation int64) {
	r.SetAs(pipeline.ConditionReady, conditions, generation)
}

// SetAs stores the report as a condition of any type.
func (r Report) SetAs(conditionType string, conditions *[]metav1.Condition, generation int64) {
	status := metav1.ConditionFalse
	if r.IsReady {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type:               conditionType,
		Status:             status,
		Reason:             r.Reason,
		Message:            pipeline.Shorten(r.Message, MaxMessage),
		ObservedGeneration: generation,
	})
}

// ConditionPulled says how the last look at a Plugin's source went.
const ConditionPulled = "Pulled"

// The reasons of Plugins and ProviderTypes.
const (
	ReasonServing            = "Serving"
	ReasonProbation          = "Probation"
	ReasonCanary             = "Canary"
	ReasonApprovalNeeded     = "ApprovalNeeded"
	ReasonCRDNotUpdated      = "CRDNotUpdated"
	ReasonRolledBack         = "RolledBack"
	ReasonLoadFailed         = "LoadFailed"
	ReasonGrantsMissing      = "GrantsMissing"
	ReasonAbsent             = "Absent"
	ReasonNameClash          = "CRDNameClash"
	ReasonEstablishing       = "WaitingForCRD"
	ReasonKindNotServed      = "KindNotServed"
	ReasonCannotWatch        = "CannotWatch"
	ReasonConflict           = "Conflict"
	ReasonNotPlaced          = "ExtensionRefused"
	ReasonWaitingForProvider = "WaitingForProvider"
	ReasonUnknownPhase       = "UnknownPhase"
	ReasonNoFleet            = "NoFleet"
	ReasonNotEverywhere      = "NotServedEverywhere"
	ReasonDeleting           = "Deleting"
	ReasonWebhookUnreachable = "WebhookUnreachable"
	ReasonShardsDiffer       = "ShardsDiffer"
)
