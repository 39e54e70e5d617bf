package sdktest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
)

// The SDK depends on no k8s.io package, so selectors are matched here.
var (
	selectorTerm = regexp.MustCompile(`[^,(]+(\([^)]*\))?`)
	termParts    = regexp.MustCompile(`^\s*(!?)\s*([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([^)]*)\))?\s*$`)
)

func matches(selector abi.Selector, labels map[string]string) (bool, error) {
	all := true
	for _, term := range selectorTerm.FindAllString(string(selector), -1) {
		parts := termParts.FindStringSubmatch(term)
		if parts == nil {
			return false, fail(abi.ReasonBadRequest, "cannot parse %q in label selector %q", term, selector)
		}
		operator, values := parts[3]+parts[5], strings.Split(strings.ReplaceAll(parts[4]+parts[6], " ", ""), ",")
		value, holds := labels[parts[2]]
		holds = holds && (operator == "" || slices.Contains(values, value))
		negated := parts[1] == "!" || operator == "!=" || operator == "notin"
		all = all && holds != negated
	}
	return all, nil
}
