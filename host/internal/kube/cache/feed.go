package cache

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// accountWatchSeconds bounds how long a cache serves an account whose rights were withdrawn. The API server checks
// them only when a watch opens.
const accountWatchSeconds = 30

// overBudgetDelay is long because each try reads as much as the budget allows.
const overBudgetDelay = 30 * time.Second

// A CRD is Established a moment before its handler answers, so the first tries come quickly.
var feedBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 5 * time.Second}

// feed keeps a watch's cache filled until ctx ends.
func (c *Cache) feed(ctx context.Context, w *watch) {
	name := w.key.Resource.GroupResource().String()
	log := c.options.Log.WithValues("resource", name, "namespace", w.key.Scope.Namespace)
	quiet := log.V(1) // a watch that ends is routine, and failures reach the objects that need it
	source := listWatcher{client: c.connection.As(w.key.Identity), watch: w}
	listWatch := &toolscache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.open}
	reflector := toolscache.NewReflectorWithOptions(toolscache.ToListWatcherWithWatchListSemantics(listWatch, source), &kube.Object{}, w,
		toolscache.ReflectorOptions{Logger: &quiet, Name: name, Backoff: new(feedBackoff)})
	backoff := feedBackoff
	failures := 0
	for ctx.Err() == nil {
		began := time.Now()
		listCtx, cancel := c.options.UntilRotation(ctx)
		w.setInterrupt(cancel)
		err := reflector.ListAndWatchWithContext(klog.NewContext(listCtx, quiet))
		interrupted := listCtx.Err() != nil
		cancel()
		if interrupted {
			continue // the cache serves meanwhile
		}
		if apierrors.ReasonForError(err) == kube.ReasonOverBudget {
			err = cmp.Or(errors.Unwrap(err), err) // without the reflector's words, which name a Go type
		}
		if time.Since(began) > feedBackoff.Cap {
			backoff, failures = feedBackoff, 0
		}
		if err != nil {
			failures++
		}
		w.noteFailure(err, kube.IsRefusal(err) || c.connection.IsReady(ctx))
		// Only a 404 that lasts means that the kind is gone.
		if err != nil && (!apierrors.IsNotFound(err) || failures > 4) {
			isNews := w.fail(err)
			if isNews {
				log.Info("Cannot watch a resource", "cause", err.Error())
			}
		}
		delay := backoff.Step()
		if apierrors.ReasonForError(err) == kube.ReasonOverBudget {
			delay = overBudgetDelay
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

// listWatcher makes the requests of a watch's reflector.
type listWatcher struct {
	client kube.Client
	watch  *watch
}

// IsWatchListSemanticsUnSupported makes the reflector list, which reports a refusal at once.
func (listWatcher) IsWatchListSemanticsUnSupported() bool { return true }

func (l listWatcher) collection() kube.Collection {
	key := l.watch.key
	return kube.Collection{Resource: key.Resource, Scope: key.Scope, MetadataOnly: key.metadataOnly(), WantsBody: l.watch.wantsBody}
}

func (l listWatcher) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	l.watch.beginList()
	objects, version, err := l.watch.collect(ctx, l.client, l.collection())
	list := &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}
	for _, object := range objects {
		list.Items = append(list.Items, object)
	}
	return list, err
}

func (l listWatcher) open(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	if l.watch.key.Identity != kube.Host {
		options.TimeoutSeconds = new(int64(accountWatchSeconds))
	}
	due := time.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0)-1) * time.Second)
	stream, err := l.client.Watch(ctx, l.collection(), options)
	// The reflector would resume after the first two, and not list.
	switch {
	case isDisconnect(err):
		return nil, errors.New(err.Error())
	case apierrors.IsTooManyRequests(err): // as just after a change of a CRD, which is no lost connection
		return nil, apierrors.NewServiceUnavailable(err.Error())
	case err != nil:
		return nil, err
	}
	if l.watch.mustReread() {
		objects, _, err := l.watch.collect(ctx, l.client, l.collection())
		if err != nil {
			stream.Close()
			return nil, err
		}
		l.watch.reread(objects)
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return apiwatch.NewStreamWatcherWithLogger(klog.FromContext(ctx), eventDecoder{stream, l.watch, due}, reporter), nil
}
