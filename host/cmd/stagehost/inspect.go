package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/preview"
)

func inspectCommand() *cobra.Command {
	var flags previewFlags
	var output format
	cmd := &cobra.Command{
		Use:     "inspect FILE",
		Short:   "Show a module's types, phases and permissions",
		Long:    "Show a module's types, phases and permissions, and those that amount to cluster admin.\n\nThe module runs in the sandbox, with no grants.",
		Example: "  stagehost inspect greeter.wasm\n  stagehost inspect greeter.wasm -o json | jq .clusterAdmin",
		RunE: func(cmd *cobra.Command, args []string) error {
			found, err := preview.Inspect(cmd.Context(), flags.options(), args[0])
			if err != nil {
				return err
			}
			return output.print(found, func() { printInspection(found) })
		},
	}
	takes(cmd, 1, 1, "wasm")
	flags.addFlags(cmd)
	output.addFlag(cmd, "text", formatJSON)
	return cmd
}

func printInspection(found *preview.Inspection) {
	t := newTable(os.Stdout)
	t.row("Plugin:", strings.TrimSpace(found.Name+" "+found.Version))
	t.row("Size:", fmt.Sprintf("%.1f MB", float64(found.Size)/1e6))
	t.row("Digest:", found.Digest)
	t.end()
	for _, entry := range found.Provides {
		var stages []string
		for _, stage := range pipeline.Stages {
			var names []string
			for _, phase := range entry.Stages[stage] {
				names = append(names, phase.Name+describeReview(phase.Operations, phase.Optional))
			}
			if len(names) > 0 {
				stages = append(stages, fmt.Sprintf("%-10s %s", stage, strings.Join(names, ", ")))
			}
		}
		switch {
		case plugin.OnlyReviews(&entry):
			printList("Guards "+plain(describeProvides(entry)), stages)
		case found.Operator != nil: // it has finalizers of its own
			printList("Provides "+plain(describeProvides(entry)), stages)
		default:
			printList("Provides "+plain(describeProvides(entry)), append(stages, "finalizer  "+entry.Finalizer))
		}
	}
	var extensions []string
	for _, entry := range found.Extends {
		extensions = append(extensions, describeExtends(entry))
	}
	printList("Extends", extensions)
	printList("Installs CRDs", found.CRDs)
	printList("May", describePermissions(found))
	printList("Is an imported operator", describeOperator(found.Operator))
	if found.ClusterAdmin {
		fmt.Println("\nThese permissions amount to cluster admin. Narrow them in spec.grants of its Plugin, or trust it that far.")
	}
}

func describeReview(operations abi.Operations, optional bool) string {
	var remarks []string
	for _, operation := range operations.List() {
		remarks = append(remarks, string(operation))
	}
	if optional {
		remarks = append(remarks, "optional")
	}
	if len(remarks) == 0 {
		return ""
	}
	return " (" + strings.Join(remarks, ", ") + ")"
}

func describeProvides(entry abi.Provides) string {
	text := entry.Kind + " of " + entry.APIVersion
	if entry.Kind == "" {
		text = "any kind that it is bound to"
	}
	if entry.Name != "" {
		text += ", as " + entry.Name
	}
	if entry.Fleet {
		text += ", in every cluster of the fleet"
	}
	if entry.Selector != "" {
		text += ", where " + string(entry.Selector)
	}
	return text
}

func describeExtends(entry abi.Extends) string {
	place := "last"
	for word, anchor := range map[string]string{"before ": entry.Before, "after ": entry.After, "in place of ": entry.Replace} {
		if anchor != "" {
			place = word + anchor
		}
	}
	if entry.OnFailure == abi.FailurePolicyIgnore {
		place += ", and may fail"
	}
	return fmt.Sprintf("%s: %s phase %s, %s", strings.TrimSpace(strings.TrimSuffix(entry.Kind+"."+entry.Group, ".")+" "+entry.Provider), entry.Stage, entry.Name+describeReview(entry.Operations, entry.Optional), place)
}

func describePermissions(found *preview.Inspection) (lines []string) {
	add := func(line string, optional bool) {
		if optional {
			line += " (optional)"
		}
		lines = append(lines, line)
	}
	addRisk := func(risk grant.Risk) {
		if risk.ClusterAdmin {
			lines = append(lines, "  CLUSTER ADMIN: it "+risk.Why)
		} else {
			lines = append(lines, "  there it "+risk.Why)
		}
	}
	for _, reach := range found.Kinds {
		kind := strings.Replace(reach.Kind, "*", "object of a kind that it is bound to,", 1)
		why := "it reconciles those"
		if reach.OnlyOnWrite {
			why = "it is asked about each write, and may refuse it"
		}
		add(fmt.Sprintf("%s: every %s in the whole cluster, since %s", strings.Join(reach.Verbs, ", "), kind, why), false)
		for _, risk := range reach.Risks {
			addRisk(risk)
		}
	}
	for i, rule := range found.Permissions.Kube {
		add(describeRule(rule), rule.Optional)
		for _, risk := range found.Risks {
			if risk.Rule == i {
				addRisk(risk.Risk)
			}
		}
	}
	for _, rule := range found.Permissions.HTTP {
		add("reach "+strings.Replace(" "+rule.Origin, " "+abi.AnyOrigin, " any public origin", 1)[1:], rule.Optional)
	}
	for _, rule := range found.Permissions.TCP {
		address := rule.Address
		if address == abi.AnyOrigin {
			address = "any public address"
		}
		add("connect to "+address, rule.Optional)
	}
	for _, rule := range found.Permissions.State {
		if owner, _, _ := strings.Cut(rule.Key, "/"); rule.Write {
			add("write state "+rule.Key, rule.Optional)
			lines = append(lines, "  it borrows the rights of plugin "+owner+", which acts on that state; inspect that too")
		} else {
			add("read state "+rule.Key, rule.Optional)
		}
	}
	if len(lines) == 0 {
		return []string{"see and patch the objects of its own kinds, and nothing else"}
	}
	return lines
}

func describeRule(rule v1alpha1.KubeGrant) string {
	var resources []string
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			resources = append(resources, strings.TrimSuffix(resource+"."+group, "."))
		}
	}
	what := strings.Join(resources, ", ")
	if len(rule.ResourceNames) > 0 {
		what += " named " + strings.Join(rule.ResourceNames, ", ")
	}
	where := cmp.Or(strings.Join(rule.Namespaces, ", "), "the object's namespace")
	if rule.Scope == abi.ScopeCluster || slices.Contains(rule.Namespaces, "*") {
		where = "the whole cluster"
	}
	if len(rule.Clusters) > 0 {
		where += " of clusters " + strings.Join(rule.Clusters, ", ")
	}
	return fmt.Sprintf("%s: %s in %s", strings.Join(rule.Verbs, ", "), what, where)
}

func describeOperator(operator *preview.ImportedOperator) (lines []string) {
	switch {
	case operator == nil:
		return nil
	case operator.KeepsMemory:
		lines = []string{"keeps its memory between reconciles, and runs one at a time"}
	default:
		lines = []string{"starts each reconcile from the memory that start-up left"}
	}
	for _, finding := range operator.Findings {
		lines = append(lines, fmt.Sprintf("accepted %s: %s", finding.Type, finding.What))
	}
	return lines
}
