package pipeline

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stagehost/stagehost/api/abi"
)

// The bounds of metav1.Condition.
const (
	maxReason  = 1024
	maxMessage = 32768
)

var (
	validReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$`)
	reasonWord  = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// MendReason turns any text into a reason that the API server accepts: "not ready" becomes NotReady.
func MendReason(reason string) string {
	if len(reason) <= maxReason && validReason.MatchString(reason) {
		return reason
	}
	var mended strings.Builder
	for _, word := range reasonWord.FindAllString(reason[:min(len(reason), maxReason)], -1) {
		mended.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	reason = mended.String()
	switch {
	case reason == "":
		return "Unspecified"
	case reason[0] <= '9':
		reason = "Code" + reason
	}
	return reason[:min(len(reason), maxReason)]
}

// Shorten returns valid UTF-8 of at most the given number of bytes.
func Shorten(message string, most int) string {
	const ellipsis = "..."
	message = strings.ToValidUTF8(message, "?")
	if len(message) <= most {
		return message
	}
	return strings.ToValidUTF8(message[:most-len(ellipsis)], "") + ellipsis
}

func mendStatus(status string) string {
	for _, valid := range []string{"True", "False"} {
		if strings.EqualFold(status, valid) {
			return valid
		}
	}
	return "Unknown"
}

func textOf(condition any, field string) string {
	fields, _ := condition.(map[string]any)
	text, _ := fields[field].(string)
	return text
}

func conditionOf(c any) abi.Condition {
	return abi.Condition{Type: textOf(c, "type"), Status: textOf(c, "status"), Reason: textOf(c, "reason"), Message: textOf(c, "message")}
}

func findCondition(conditions []any, conditionType string) int {
	return slices.IndexFunc(conditions, func(c any) bool { return textOf(c, "type") == conditionType })
}

// setCondition stamps a condition. Its time is judged against what is stored, not against earlier phases, so
// that a pass which ends where the last one did changes nothing.
func (d *draft) setCondition(condition abi.Condition, otherFields map[string]any) {
	fields := map[string]any{}
	if otherFields != nil {
		fields = runtime.DeepCopyJSON(otherFields)
	}
	status := mendStatus(condition.Status)
	fields["type"], fields["status"] = condition.Type, status
	fields["reason"], fields["message"] = MendReason(condition.Reason), Shorten(condition.Message, maxMessage)
	fields["lastTransitionTime"] = d.Now.UTC().Format(time.RFC3339)
	if d.Generation > 0 {
		fields["observedGeneration"] = d.Generation
	}
	stored, _ := d.stored["conditions"].([]any)
	if i := findCondition(stored, condition.Type); i >= 0 && textOf(stored[i], "status") == status && textOf(stored[i], "lastTransitionTime") != "" {
		fields["lastTransitionTime"] = textOf(stored[i], "lastTransitionTime")
	}

	if i := findCondition(d.conditions, condition.Type); i >= 0 {
		d.conditions[i] = fields
	} else {
		d.conditions = append(d.conditions, fields)
	}
}

// keepReason undoes [MendReason], for a provider whose conditions have to be just as it gives them.
func (d *draft) keepReason(condition abi.Condition) {
	fields := d.conditions[findCondition(d.conditions, condition.Type)].(map[string]any)
	fields["reason"] = Shorten(condition.Reason, maxReason)
	if condition.Reason == "" {
		delete(fields, "reason")
	}
}
