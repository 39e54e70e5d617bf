package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/pipeline"
)

var errNoAnswer = errors.New("no host answers; is stagehost run or stagehost dev running in this cluster?")

func explainCommand() *cobra.Command {
	var c connection
	var output format
	var timeout time.Duration
	var in string
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Show an object's last pass, and what it is waiting on",
		Long: `Show an object's last pass, and what it is waiting on.

It asks the running host through the API server, so you need the rights to create,
get and delete explanations.stagehost.dev.`,
		Example: "  stagehost explain website/hello -n shop\n  stagehost explain agent/main --in team-a/prod",
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
			if kind == "" || name == "" {
				return fmt.Errorf("%q is not of the form KIND/NAME, such as website/hello", strings.Join(args, " "))
			}
			passes, err := c.explain(cmd.Context(), in, kind, name, timeout)
			if err != nil {
				return err
			}
			return output.print(v1alpha1.ExplanationStatus{Passes: passes}, func() {
				for _, pass := range passes {
					printPass(pass)
				}
			})
		},
	}
	takes(cmd, 1, 2)
	cmd.ValidArgsFunction = c.completeObject
	c.addFlags(cmd, "namespace of the object (default the context's)")
	output.addFlag(cmd, "text", formatJSON)
	cmd.Flags().StringVar(&in, "in", "", "the object is in this `CLUSTER` of the fleet")
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Second, "how long to wait for the host")
	return cmd
}

// kindOf reads a kind as kubectl does: by its plural, singular or short name, with or without its group. Of
// several it takes one that a plugin serves.
func (c *connection) kindOf(ctx context.Context, name string) (*meta.RESTMapping, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(direct)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	versioned, resource := schema.ParseResourceArg(strings.ToLower(name))
	kinds, err := mapper.KindsFor(resource.WithVersion(""))
	if err != nil && versioned != nil {
		kinds, err = mapper.KindsFor(*versioned)
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the cluster has no kind %s", name)
	}
	if err != nil {
		return nil, err
	}
	kind := kinds[0]
	if len(kinds) > 1 {
		types, _ := c.providerTypes(ctx)
		for _, t := range types {
			if served := schema.FromAPIVersionAndKind(t.Status.APIVersion, t.Status.Kind); slices.Contains(kinds, served) {
				kind = served
			}
		}
	}
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

func (c *connection) explain(ctx context.Context, in, kindName, name string, timeout time.Duration) ([]v1alpha1.PassReport, error) {
	if in != "" {
		return c.explainIn(ctx, in, kindName, name, timeout)
	}
	kind, err := c.kindOf(ctx, kindName)
	if err != nil {
		return nil, err
	}
	cluster, err := c.client()
	if err != nil {
		return nil, err
	}
	about := v1alpha1.ExplanationSpec{Group: kind.GroupVersionKind.Group, Kind: kind.GroupVersionKind.Kind, Name: name}
	if kind.Scope.Name() == meta.RESTScopeNameNamespace {
		about.Namespace = c.namespace()
	}
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind.GroupVersionKind)
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: about.Namespace, Name: name}, object); err != nil && about.Namespace != "" {
		return nil, fmt.Errorf("in namespace %s: %w", about.Namespace, err)
	} else if err != nil {
		return nil, err
	}
	passes, err := ask(ctx, cluster, about, timeout)
	if err == nil && len(passes) == 0 {
		err = fmt.Errorf("the host knows of no pass of %s %s: %s", about.Kind, name, c.whyNoPass(ctx, kind.GroupVersionKind.GroupKind()))
	}
	return passes, err
}

func (c *connection) whyNoPass(ctx context.Context, kind schema.GroupKind) string {
	types, err := c.providerTypes(ctx)
	if err != nil {
		return fmt.Sprint("its ProviderType would say why, but: ", err)
	}
	why := "no plugin serves its kind"
	for _, t := range types {
		if schema.FromAPIVersionAndKind(t.Status.APIVersion, t.Status.Kind).GroupKind() != kind {
			continue
		}
		if ready := meta.FindStatusCondition(t.Status.Conditions, pipeline.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
			return ready.Message
		}
		why = "its kind is served, so it is still queued, or its labels are outside the selector of its provider or of every running shard"
	}
	return why
}

// explainIn goes by the ProviderType, since only the host reaches the object's cluster.
func (c *connection) explainIn(ctx context.Context, in, kindName, name string, timeout time.Duration) (passes []v1alpha1.PassReport, _ error) {
	all, err := c.pipelines(ctx)
	if err != nil {
		return nil, err
	}
	served, err := pick(all, kindName)
	if err != nil {
		return nil, err
	}
	cluster, err := c.client()
	for _, namespace := range []string{c.namespace(), ""} { // the kind may be cluster-scoped
		if err == nil && len(passes) == 0 {
			passes, err = ask(ctx, cluster, v1alpha1.ExplanationSpec{Cluster: in, Group: served.group, Kind: served.Kind, Namespace: namespace, Name: name}, timeout)
		}
	}
	if err == nil && len(passes) == 0 {
		err = fmt.Errorf("the host knows of no pass of %s %s/%s in cluster %s", served.Kind, c.namespace(), name, in)
	}
	return passes, err
}

func ask(ctx context.Context, cluster client.Client, about v1alpha1.ExplanationSpec, timeout time.Duration) ([]v1alpha1.PassReport, error) {
	question := &v1alpha1.Explanation{ObjectMeta: metav1.ObjectMeta{GenerateName: "explain-"}, Spec: about}
	if err := cluster.Create(ctx, question); meta.IsNoMatchError(err) {
		return nil, errNoHostYet
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = cluster.Delete(context.WithoutCancel(ctx), question) }() // or else a host does
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, false, func(context.Context) (bool, error) {
		err := cluster.Get(ctx, client.ObjectKeyFromObject(question), question)
		return question.Status.Answered, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errNoAnswer
	}
	return question.Status.Passes, err
}

func printPass(pass v1alpha1.PassReport) {
	next := "when the object or what it watches changes"
	if due := pass.Began.Add(pass.Took.Duration + pass.Requeue.Duration); pass.Requeue.Duration > 0 {
		next = fmt.Sprintf("in %s, or %s", max(time.Until(due), 0).Round(time.Second), next)
	}
	t := newTable(os.Stdout)
	t.row("Object:", fmt.Sprintf("%s, generation %d", subjectOf(pass), pass.Generation))
	t.row("Type:", pass.Type)
	t.row("Last pass:", fmt.Sprintf("%s ago, in %s", time.Since(pass.Began.Time).Round(time.Second), brief(pass.Took.Duration)))
	t.row("Outcome:", describeVerdict(pass.Verdict))
	t.row("Next pass:", next)
	if pass.Recording != "" {
		t.row("Recording:", pass.Recording)
	}
	t.end()
	if len(pass.Phases) > 0 {
		fmt.Println()
		printPhases(pass.Phases)
	}
	printList("Writes", pass.Writes)
	printList("Watches", pass.Watches)
}

// completeObject offers the served kinds, and after the slash their objects.
func (c *connection) completeObject(cmd *cobra.Command, _ []string, typed string) (choices []string, _ cobra.ShellCompDirective) {
	c.overrides.Timeout = completionTimeout.String()
	kindName, _, hasKind := strings.Cut(typed, "/")
	if !hasKind {
		types, _ := c.providerTypes(cmd.Context())
		for _, t := range types {
			choices = append(choices, strings.ToLower(t.Status.Kind)+"/")
		}
		return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	kind, err := c.kindOf(cmd.Context(), kindName)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	for _, name := range c.namesToComplete(cmd.Context(), kind.GroupVersionKind, c.namespace()) {
		choices = append(choices, kindName+"/"+name)
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
