package abi

import "encoding/json"

// RunInput is the input of stagehost_run.
type RunInput struct {
	// Provider is the [Provides.Name] of the type being reconciled.
	Provider string `json:"provider"`
	Stage    Stage  `json:"stage"`
	Phase    string `json:"phase"`
	// Object has no managedFields, and includes the changes of earlier phases.
	Object json.RawMessage `json:"object"`
	Config json.RawMessage `json:"config,omitempty"`
	// Cluster names the object's cluster. It is empty for the host's own.
	Cluster string `json:"cluster"`
	// Previous tells the status stage how the stages before it ended.
	Previous *Previous `json:"previous,omitempty"`
	// Request is set in the stages mutate, validate and convert.
	Request *Request `json:"request,omitempty"`
}

// Previous is how a pass stood before its status stage.
type Previous struct {
	Outcome Outcome `json:"outcome"`
	Phase   string  `json:"phase,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Message string  `json:"message,omitempty"`
}

// RunOutput is the output of stagehost_run. The zero value means continue.
type RunOutput struct {
	Outcome Outcome `json:"outcome,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Message string  `json:"message,omitempty"`
	// Status is a JSON merge patch to the object's status.
	Status     json.RawMessage `json:"status,omitempty"`
	Conditions []Condition     `json:"conditions,omitempty"`
	// RemoveConditions are the types to take off the object, before Conditions are set.
	RemoveConditions []string `json:"removeConditions,omitempty"`
	// OmitHostStatus keeps the host from setting observedGeneration and the conditions Ready and Stalled in this pass,
	// and from mending the reasons of Conditions.
	OmitHostStatus bool `json:"omitHostStatus,omitempty"`
	// SetLabels are for a provider's preflight phase. Once that stage has passed, the host stores them on the object, in the
	// request that adds the finalizer.
	SetLabels map[string]string `json:"setLabels,omitempty"`
	// SetAnnotations are stored in the same way as the labels.
	SetAnnotations map[string]string `json:"setAnnotations,omitempty"`

	// Warnings are shown to whoever made the request, in the stages mutate and validate.
	Warnings []string `json:"warnings,omitempty"`
	// Fields are what a stop finds wrong with the object, in those stages.
	Fields []FieldError `json:"fields,omitempty"`
	// Patch is a mutate phase's change, as an RFC 6902 list.
	Patch json.RawMessage `json:"patch,omitempty"`
	// Object is what a convert phase has made of the object.
	Object json.RawMessage `json:"object,omitempty"`
}

// Outcome is how a phase ended.
type Outcome string

// The outcomes.
const (
	// OutcomeContinue goes on to the next phase.
	OutcomeContinue Outcome = "continue"
	// OutcomeWait means not yet. The next pass comes on change, or after 30 seconds.
	OutcomeWait Outcome = "wait"
	// OutcomeRetry means a failure that may pass. The next pass comes on change, or with backoff.
	OutcomeRetry Outcome = "retry"
	// OutcomeStop means that the object cannot work as specified. The next pass comes on change.
	OutcomeStop Outcome = "stop"
	// OutcomeSkip leaves the object alone: no further phase, finalizer, prune or Ready condition.
	OutcomeSkip Outcome = "skip"
)

// Condition is a status condition as a phase sets it. The host adds the time and the generation.
type Condition struct {
	Type string `json:"type"`
	// Status is True, False or Unknown.
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}
