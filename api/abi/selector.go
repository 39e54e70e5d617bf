package abi

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Selector is a label selector as kubectl writes it: "tier=web,env in (dev,test)".
type Selector string

// UnmarshalJSON also accepts a Kubernetes LabelSelector object, and a plain map of labels.
func (s *Selector) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(s))
	}
	var selector struct {
		MatchLabels      map[string]string `json:"matchLabels"`
		MatchExpressions []struct {
			Key      string   `json:"key"`
			Operator string   `json:"operator"`
			Values   []string `json:"values"`
		} `json:"matchExpressions"`
	}
	if err := json.Unmarshal(data, &selector); err != nil {
		return err
	}
	if selector.MatchLabels == nil && selector.MatchExpressions == nil {
		var plain map[string]*string
		if err := json.Unmarshal(data, &plain); err != nil {
			return errors.New("a selector is a string, a map of labels, or has matchLabels or matchExpressions")
		}
		selector.MatchLabels = map[string]string{}
		for key, value := range plain {
			if value != nil {
				selector.MatchLabels[key] = *value
			}
		}
	}
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		terms = append(terms, key+"="+selector.MatchLabels[key])
	}
	for _, e := range selector.MatchExpressions {
		switch e.Operator {
		case "In", "NotIn":
			terms = append(terms, e.Key+" "+strings.ToLower(e.Operator)+" ("+strings.Join(e.Values, ",")+")")
		case "Exists":
			terms = append(terms, e.Key)
		case "DoesNotExist":
			terms = append(terms, "!"+e.Key)
		default:
			return fmt.Errorf("selector operator %q is not In, NotIn, Exists or DoesNotExist", e.Operator)
		}
	}
	*s = Selector(strings.Join(terms, ","))
	return nil
}
