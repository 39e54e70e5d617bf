// Package expression checks and evaluates CEL for guests. Its answers depend on nothing but the request.
package expression

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	"k8s.io/apiserver/pkg/cel/library"
)

const maxLength = 16 << 10

// ErrOverBudget is a request that costs more than was left.
var ErrOverBudget = errors.New("the expressions cost more than the budget")

// The versions are fixed, so that a new cel-go changes no plugin's results.
var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append([]cel.EnvOption{
		cel.ParserExpressionSizeLimit(maxLength), cel.OptionalTypes(cel.OptionalTypesVersion(2)), cel.DefaultUTCTimeZone(true),
		cel.CrossTypeNumericComparisons(true),
		ext.Strings(ext.StringsVersion(5)), ext.Lists(ext.ListsVersion(2), ext.ListsMaxRangeSize(maxGenerated)), ext.Bindings(ext.BindingsVersion(0)),
		ext.Encoders(ext.EncodersVersion(0)), ext.TwoVarComprehensions(ext.TwoVarComprehensionsVersion(0)),
		library.Lists(library.ListsVersion(0)), library.URLs(), library.Regex(), library.Quantity(), library.IP(), library.CIDR(),
		library.SemverLib(library.SemverVersion(1)),
	}, functions()...)...)
})

// describe puts issues on one line.
func describe(issues *cel.Issues) error {
	var parts []string
	for _, issue := range issues.Errors()[:min(3, len(issues.Errors()))] {
		message := strings.TrimSuffix(issue.Message, " (in container '')")
		if at := issue.Location; at.Line() > 1 {
			message += fmt.Sprintf(" at line %d, column %d", at.Line(), at.Column()+1)
		} else if at.Line() == 1 {
			message += fmt.Sprint(" at column ", at.Column()+1)
		}
		parts = append(parts, message)
	}
	return errors.New(strings.Join(parts, "; "))
}
