package graph

import (
	"errors"

	"github.com/stagehost/stagehost/api/abi"
)

// labelSelector is Kubernetes' own.
type labelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels"`
	MatchExpressions []struct {
		Key      string   `json:"key"`
		Operator string   `json:"operator"`
		Values   []string `json:"values"`
	} `json:"matchExpressions"`
}

// ParseSelector refuses what is no label selector, since that could pick more than was meant. With no data it picks all.
func ParseSelector(data []byte) (selector abi.Selector, _ error) {
	if len(data) == 0 {
		return "", nil
	}
	var parsed labelSelector
	if err := decode("it is not a label selector", data, &parsed); err != nil {
		return "", err
	}
	for _, e := range parsed.MatchExpressions {
		if needsValues := e.Operator == "In" || e.Operator == "NotIn"; needsValues != (len(e.Values) > 0) {
			return "", errBadOperator
		}
	}
	err := selector.UnmarshalJSON(data)
	return selector, err
}

var errBadOperator = errors.New("operators In and NotIn need values, and Exists and DoesNotExist take none")
