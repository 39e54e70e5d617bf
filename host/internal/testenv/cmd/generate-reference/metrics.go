package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strconv"
	"strings"
)

// metricTypes has the functions that declare a metric. Each takes a name, a help text and then labels.
var metricTypes = map[string]string{"counter": "counter", "histogram": "histogram", "prometheus.NewDesc": "gauge"}

// describeMetrics reads the source, since a running host shows only the metrics that it has had a use for.
func describeMetrics(p *page) error {
	p.paragraph("# Metrics")
	p.paragraph(
		"The host serves these beside controller-runtime's and [the plugins' own](../connections.md#metrics). Label `type` is the name of a",
		"ProviderType. [Monitoring](../operating.md#monitoring) says how to turn them on.")
	p.table("Metric", "Type", "Labels", "Meaning")
	for _, path := range []string{"host/internal/metrics/metrics.go", "host/internal/app/gauges.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			call, isCall := node.(*ast.CallExpr)
			if !isCall || metricTypes[types.ExprString(call.Fun)] == "" {
				continue
			}
			texts := stringsIn(call)
			var labels []string
			for _, label := range texts[2:] {
				labels = append(labels, code(label))
			}
			p.row(code(texts[0]), metricTypes[types.ExprString(call.Fun)], strings.Join(labels, ", "), texts[1])
		}
	}
	return nil
}

func stringsIn(call *ast.CallExpr) (texts []string) {
	for node := range ast.Preorder(call) {
		if literal, isLiteral := node.(*ast.BasicLit); isLiteral && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // it has been parsed
			texts = append(texts, text)
		}
	}
	return texts
}
