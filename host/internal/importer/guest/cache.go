package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// defaultResync is controller-runtime's.
const defaultResync = 10 * time.Hour

// hostCache reads from the host's watches. It is for one namespace and one pair of selectors, and controller-runtime puts
// several together as the operator's options say.
type hostCache struct {
	operator  *Operator
	options   cache.Options
	config    cache.Config
	namespace string
	informers map[informerID]*informer
	// refusal is set if it is for another cluster or another user, whose objects the host's watches do not have.
	refusal error
}

// informerID tells typed, unstructured and metadata-only objects apart, as controller-runtime does.
type informerID struct {
	kind   schema.GroupVersionKind
	goType reflect.Type
}

// NewCache stands in for the innermost of controller-runtime's caches.
func (o *Operator) NewCache(restConfig *rest.Config, options cache.Options, config cache.Config, namespace string) cache.Cache {
	c := &hostCache{operator: o, options: options, config: config, namespace: namespace, informers: map[informerID]*informer{}}
	c.refusal = checkCluster(restConfig)
	if restConfig.BearerToken+restConfig.Username+restConfig.Impersonate.UserName != "" || len(restConfig.CertData) > 0 {
		c.refusal = cmp.Or(c.refusal, errOtherUser)
	}
	return c
}

func (c *hostCache) informerFor(object runtime.Object, mayStart bool) (*informer, error) {
	if c.refusal != nil {
		return nil, c.refusal
	}
	kind, err := apiutil.GVKForObject(object, c.options.Scheme)
	if err != nil {
		return nil, err
	}
	id := informerID{kind, reflect.TypeOf(object)}
	if known := c.informers[id]; known != nil {
		return known, nil
	}
	if !mayStart {
		return nil, &cache.ErrResourceNotCached{GVK: kind}
	}
	mapping, err := c.options.Mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	i := &informer{
		operator:     c.operator,
		id:           id,
		isNamespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace,
		transform:    c.config.Transform,
		resync:       ptr.Deref(c.config.SyncPeriod, defaultResync),
		indexes:      map[string]client.IndexerFunc{},
	}
	i.APIVersion, i.Kind = kind.ToAPIVersionAndKind()
	_, i.MetadataOnly = object.(*metav1.PartialObjectMetadata)
	if i.isNamespaced {
		i.Namespace = c.namespace
	}
	if c.config.LabelSelector != nil {
		i.Labels = selectorText(c.config.LabelSelector)
	}
	if c.config.FieldSelector != nil {
		i.Fields = c.config.FieldSelector.String()
	}
	c.informers[id] = i
	c.operator.informers = append(c.operator.informers, i)
	return i, nil
}

// selectorText has a text for labels.Nothing too, whose own would select everything.
func selectorText(selector labels.Selector) string {
	if _, selects := selector.Requirements(); !selects {
		return "a,!a"
	}
	return selector.String()
}

func (c *hostCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	i, err := c.informerFor(into, !c.options.ReaderFailOnMissingInformer)
	if err != nil {
		return err
	}
	var found []client.Object
	if key.Name != "" {
		found, err = i.list(wire.Read{Key: wire.Key(key)})
	}
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return apierrors.NewNotFound(schema.GroupResource{Group: i.id.kind.Group, Resource: i.Kind}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found[0]).Elem())
	return nil
}

func (c *hostCache) List(_ context.Context, into client.ObjectList, listOptions ...client.ListOption) error {
	options := (&client.ListOptions{}).ApplyOptions(listOptions)
	if options.Continue != "" {
		return errors.New("a list from the cache cannot be continued")
	}
	item, err := c.itemOf(into)
	if err != nil {
		return err
	}
	i, err := c.informerFor(item, !c.options.ReaderFailOnMissingInformer)
	if err != nil {
		return err
	}
	read := wire.Read{Key: wire.Key{Namespace: options.Namespace}}
	if options.LabelSelector != nil {
		read.Labels = selectorText(options.LabelSelector)
	}
	terms, err := i.indexTerms(options.FieldSelector)
	if err != nil {
		return err
	}
	if len(terms) > 0 {
		read.Index, read.Value = terms[0].Field, terms[0].Value
	}
	found, err := i.list(read)
	if err != nil {
		return err
	}
	var items []runtime.Object
	for _, object := range found {
		lacks := func(term fields.Requirement) bool { return !slices.Contains(i.indexes[term.Field](object), term.Value) }
		matches := (options.Namespace == "" || object.GetNamespace() == options.Namespace) &&
			(options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(object.GetLabels()))) &&
			!slices.ContainsFunc(terms, lacks)
		if matches && (options.Limit <= 0 || int64(len(items)) < options.Limit) {
			items = append(items, object)
		}
	}
	into.SetContinue("continue-not-supported") // as controller-runtime's cache does
	return meta.SetList(into, items)
}

func (i *informer) indexTerms(selector fields.Selector) (fields.Requirements, error) {
	if selector == nil {
		return nil, nil
	}
	terms := selector.Requirements()
	for _, term := range terms {
		if term.Operator != selection.Equals && term.Operator != selection.DoubleEquals {
			return nil, fmt.Errorf("the cache can select by a field only with =, and not with %s", term.Operator)
		}
		if i.indexes[term.Field] == nil {
			return nil, fmt.Errorf("kind %s has no index %s", i.Kind, term.Field)
		}
	}
	return terms, nil
}

// itemOf returns an empty object of the sort that a list holds.
func (c *hostCache) itemOf(list client.ObjectList) (item runtime.Object, _ error) {
	kind, err := apiutil.GVKForObject(list, c.options.Scheme)
	if err != nil {
		return nil, err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	switch list.(type) {
	case runtime.Unstructured:
		item = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadataList:
		item = &metav1.PartialObjectMetadata{}
	default:
		return c.options.Scheme.New(kind)
	}
	item.GetObjectKind().SetGroupVersionKind(kind)
	return item, nil
}

func (c *hostCache) GetInformer(_ context.Context, object client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	i, err := c.informerFor(object, true)
	if err != nil {
		return nil, err
	}
	return informerHandle{informer: i}, nil
}

func (c *hostCache) GetInformerForKind(ctx context.Context, kind schema.GroupVersionKind, _ ...cache.InformerGetOption) (cache.Informer, error) {
	object, err := c.options.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, object.(client.Object))
}

func (c *hostCache) IndexField(_ context.Context, object client.Object, name string, values client.IndexerFunc) error {
	i, err := c.informerFor(object, true)
	if err != nil {
		return err
	}
	if i.indexes[name] != nil {
		return fmt.Errorf("indexer conflict: kind %s already has an index %s", i.Kind, name)
	}
	i.indexes[name] = values
	return nil
}

func (*hostCache) RemoveInformer(context.Context, client.Object) error { return nil }
func (*hostCache) WaitForCacheSync(context.Context) bool               { return true }

func (*hostCache) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}
