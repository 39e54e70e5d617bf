package hostcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/metrics"
	"github.com/stagehost/stagehost/host/internal/operator/informer"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// indexBatch is how many objects a guest is given to index at once.
const indexBatch = 64

// forOperators keeps an import from the plugins that are written on an SDK.
func forOperators[Request any](do func(*Phase, context.Context, Request) (json.RawMessage, error)) func([]byte) call {
	return typed(func(p *Phase, ctx context.Context, request Request) (json.RawMessage, error) {
		if p.plugin.Informers == nil {
			return nil, forbidden("only a plugin that stagehost import has built may call this")
		}
		return do(p, ctx, request)
	})
}

// operatorRead makes the object depend on nothing. What wakes an imported controller is its own handlers' business.
func (p *Phase) operatorRead(ctx context.Context, read wire.Read) (json.RawMessage, error) {
	sess := p.pass.Children.Session().As(p.plugin.Identity)
	key, err := informer.KeyOf(ctx, sess, p.plugin.Grants, read.Informer)
	if err != nil {
		return nil, err
	}
	p.pass.MetSecrets = p.pass.MetSecrets || key.Resource.IsSecret()
	want := cache.Interest{Key: types.NamespacedName(read.Key), Passive: true}
	want.Selector, err = labels.Parse(read.Labels)
	if err != nil {
		return nil, badRequest("the label selector: %v", err)
	}
	indexes := p.plugin.Informers.Get(sess.Cache(), key, p.plugin.Limits.Watches)
	if indexes == nil {
		return nil, sandbox.OverLimit("watches", strconv.Itoa(p.plugin.Limits.Watches))
	}
	get := func(want cache.Interest) ([]*kube.Object, error) { return sess.Tracker().Read(ctx, key, want) }
	if read.Index == "" {
		items, err := get(want)
		if err != nil {
			return nil, err
		}
		return p.readResult(items, nil, false)
	}

	if _, err := get(cache.Nothing); err != nil { // this waits for the watch to fill
		return nil, err
	}
	matching, unindexed, more, err := indexes.Query(read, indexBatch)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if read.OnlyIndex {
		matching = nil
	}
	if len(read.Indexed) > 0 {
		unindexed = nil
	}
	matching = slices.DeleteFunc(matching, func(key types.NamespacedName) bool { return read.Namespace != "" && key.Namespace != read.Namespace })
	items, itemsErr := getEach(matching, want.Selector, get)
	others, othersErr := getEach(unindexed, nil, get)
	if err := errors.Join(itemsErr, othersErr); err != nil {
		return nil, err
	}
	return p.readResult(items, others, more)
}

func getEach(keys []types.NamespacedName, selector labels.Selector, get func(cache.Interest) ([]*kube.Object, error)) (objects []*kube.Object, _ error) {
	for _, key := range keys {
		found, err := get(cache.Interest{Key: key, Selector: selector, Passive: true})
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	slices.SortFunc(objects, kube.CompareKeys)
	return objects, nil
}

// readResult is a [wire.ReadResult].
func (p *Phase) readResult(items, unindexed []*kube.Object, more bool) (json.RawMessage, error) {
	var size int64
	bodiesOf := func(objects []*kube.Object) (bodies [][]byte) {
		for _, object := range objects {
			bodies = append(bodies, object.Body)
			size += int64(len(object.Body))
		}
		return bodies
	}
	first, second := bodiesOf(items), bodiesOf(unindexed)
	if size > p.plugin.Limits.Memory {
		return nil, sandbox.OverLimit("memory", sandbox.Size(p.plugin.Limits.Memory))
	}
	return slices.Concat(joinArray(`{"items":`, first), joinArray(`,"unindexed":`, second), []byte(`,"more":`+strconv.FormatBool(more)+"}")), nil
}

func (p *Phase) operatorEvent(_ context.Context, request wire.Event) (json.RawMessage, error) {
	event := &corev1.Event{Type: request.Type, Reason: request.Reason, Action: request.Action, Message: request.Message}
	event.Annotations, event.Source.Component = request.Annotations, request.Component
	if json.Unmarshal(request.Regarding, &event.InvolvedObject) != nil || request.Related != nil && json.Unmarshal(request.Related, &event.Related) != nil {
		return nil, badRequest("an Event's regarding and related are ObjectReferences")
	}
	namespace := cmp.Or(event.InvolvedObject.Namespace, metav1.NamespaceDefault)
	_, err := p.plugin.Grants.Kube(grant.Access{Verb: grant.Create, Group: request.Group, Resource: "events", Namespace: namespace, Namespaced: true})
	if err != nil {
		return nil, err
	}
	if !p.pass.DryRun && p.pass.OperatorEvent != nil {
		p.pass.OperatorEvent(event)
	}
	return empty, nil
}

func (p *Phase) operatorMetrics(_ context.Context, request wire.Metrics) (json.RawMessage, error) {
	if p.pass.DryRun {
		return empty, nil
	}
	if err := metrics.OfPlugins.RecordOperator(p.plugin.Name, p.plugin.Limits.MetricSeries, request); err != nil {
		return nil, &abi.Error{Reason: abi.ReasonBadRequest, Message: err.Error()}
	}
	return empty, nil
}
