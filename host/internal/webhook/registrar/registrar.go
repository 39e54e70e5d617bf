// Package registrar tells the API server what to ask the host about, once it has made sure that the host can be reached. It
// calls packages plan, session and certs. Only the leader runs it.
//
// It holds no lock.
package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/kube/typed"
	"github.com/stagehost/stagehost/host/internal/plan"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/webhook/certs"
)

const (
	// servicePatience is how long a Service has to come to send requests to a Pod that has just started, and urlPatience
	// the same for whatever stands behind a URL.
	servicePatience = time.Minute
	urlPatience     = 5 * time.Second

	annotationDigest = kube.ReservedPrefix + "digest"
)

// Options configure a [Registrar].
type Options struct {
	Address Address
	// IsGuess is set if the host has picked the address itself.
	IsGuess bool
	// Certs is nil if there is no address.
	Certs   *certs.Keeper
	Client  kube.Client
	Plugins *typed.Plugins
	// Shard is the name of the host's, if it is one.
	Shard string
	// Changed says that [Registrar.Reach] has another answer. It must not block.
	Changed func()
}

// Registrar is safe for concurrent use.
type Registrar struct {
	options Options
	// needed is closed once a plugin has a phase for the API server. Until then the host makes no request.
	needed chan struct{}
	need   func()
	reach  atomic.Pointer[Reach]
}

// Reach is whether the API server can call the host.
type Reach struct {
	// IsKnown is false while the host is finding out.
	IsKnown bool
	// Err says why it cannot, and what to do.
	Err error
}

// New returns a registrar that knows nothing until it is run.
func New(options Options) *Registrar {
	r := &Registrar{options: options, needed: make(chan struct{})}
	r.need = sync.OnceFunc(func() { close(r.needed) })
	r.reach.Store(&Reach{})
	if !options.Address.IsSet() {
		r.reach.Store(&Reach{IsKnown: true, Err: errNoAddress})
	}
	return r
}

// Reach starts to find out, the first time. Once the host has been reached that stands.
func (r *Registrar) Reach() Reach {
	r.need()
	return *r.reach.Load()
}

func (r *Registrar) isReached() bool { return *r.reach.Load() == Reach{IsKnown: true} }

// Run probes until the host is reached, or ctx ends.
func (r *Registrar) Run(ctx context.Context) {
	select {
	case <-r.needed:
	case <-ctx.Done():
	}
	if !r.options.Address.IsSet() {
		return
	}
	deadline := time.Now().Add(r.patience())
	delay := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.5, Steps: 100, Cap: 30 * time.Second}.DelayFunc()
	for ctx.Err() == nil {
		err := r.probe(ctx)
		if err == nil {
			r.reach.Store(&Reach{IsKnown: true})
			r.options.Changed()
			return
		}
		_, callFailed := errors.AsType[callFailure](err)
		// Another's webhook that is down gives an internal error, and may do for ever.
		isAnswer := callFailed || !kube.IsOutage(err) || apierrors.IsInternalError(err)
		if !r.reach.Load().IsKnown && (apierrors.IsForbidden(err) || isAnswer && time.Now().After(deadline)) {
			r.reach.Store(&Reach{IsKnown: true, Err: r.explain(err, callFailed)})
			r.options.Changed()
		}
		pause := delay()
		if !r.reach.Load().IsKnown {
			pause = min(pause, time.Second)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (r *Registrar) patience() time.Duration {
	switch {
	case r.options.IsGuess:
		return 0
	case r.options.Address.Service != "":
		return servicePatience
	}
	return urlPatience
}

func (r *Registrar) probe(ctx context.Context) error {
	bundle, err := r.options.Certs.Bundle()
	if err != nil {
		return err
	}
	name := strings.TrimSuffix("stagehost-probe-"+r.options.Shard, "-")
	return probe(ctx, r.options.Client, name, r.options.Address.clientConfig(ProbePath, bundle))
}

func (r *Registrar) explain(err error, callFailed bool) error {
	switch {
	case !callFailed:
		return fmt.Errorf("the host cannot register webhooks: %w", err)
	case r.options.IsGuess:
		return fmt.Errorf("%w (on loopback: %w)", errNoAddress, err)
	}
	return fmt.Errorf("the API server cannot call the host; check --webhook-bind-address, and --webhook-url or the Service: %w", err)
}

// Conversion returns where a plugin's CRDs are to be converted, or nil if the host has not been reached.
func (r *Registrar) Conversion(name string) *apiextensionsv1.WebhookClientConfig {
	if !r.isReached() {
		return nil
	}
	bundle, _ := r.options.Certs.Bundle() // there was one for the probe
	at := r.options.Address.clientConfig(pathOf(abi.StageConvert, name, ""), bundle)
	config := &apiextensionsv1.WebhookClientConfig{URL: at.URL, CABundle: bundle}
	if s := at.Service; s != nil {
		config.Service = &apiextensionsv1.ServiceReference{Namespace: s.Namespace, Name: s.Name, Path: s.Path, Port: s.Port}
	}
	return config
}

var admissionStages = []abi.Stage{abi.StageMutate, abi.StageValidate}

func nameOf(typeName string) string { return "stagehost." + typeName }

// Unregister deletes the webhooks of a ProviderType that a plan has no use for. The plan may be nil.
func (r *Registrar) Unregister(ctx context.Context, sess *session.Session, record *v1alpha1.ProviderType, next *plan.Plan) error {
	for _, stage := range admissionStages {
		if next != nil && len(demandOf(next, stage).plugins) > 0 {
			continue
		}
		ref := refOf(stage, nameOf(record.Name))
		// A host that has not been reached may have no right to look.
		mayExist := slices.ContainsFunc(record.Status.Pipeline, func(phase v1alpha1.PipelinePhase) bool {
			return phase.Stage == string(stage) && !phase.Disabled && phase.LeftOut == ""
		})
		if !mayExist && r.isReached() {
			stored, _ := sess.Metadata(ctx, ref) // the session is woken once it can be read
			mayExist = stored != nil
		}
		if !mayExist {
			continue
		}
		_, err := sess.Client().Delete(ctx, ref, metav1.Preconditions{}, metav1.DeletePropagationBackground)
		if err != nil && !apierrors.IsNotFound(err) && (!apierrors.IsForbidden(err) || r.isReached()) {
			return err
		}
	}
	return nil
}

// Register makes the webhooks of a type as its plan needs them. finalizers are those that the host puts on the kind.
func (r *Registrar) Register(ctx context.Context, sess *session.Session, typeName string, next *plan.Plan, finalizers []string) error {
	for _, stage := range admissionStages {
		d := demandOf(next, stage)
		if len(d.plugins) == 0 {
			continue
		}
		if !r.isReached() {
			return nil
		}
		bundle, _ := r.options.Certs.Bundle() // there was one for the probe
		hook := webhookFor(stage, next.Resource, d, r.options.Address.Namespace, finalizers)
		hook.ClientConfig = r.options.Address.clientConfig(pathOf(stage, next.Provider, next.Key.Provider), bundle)
		ref := refOf(stage, nameOf(typeName))
		wanted := newConfiguration(ref, hook)
		wanted.OwnerReferences = r.ownersAmong(d.plugins)
		if err := store(ctx, sess, ref, wanted); err != nil {
			return fmt.Errorf("registering its %s stage: %w", stage, err)
		}
	}
	return nil
}

// ownersAmong has the garbage collector remove a webhook with its Plugins, so that deleting those works with no host too.
func (r *Registrar) ownersAmong(plugins []string) (owners []metav1.OwnerReference) {
	for _, name := range plugins {
		if obj := r.options.Plugins.Get(name); obj != nil {
			owners = append(owners, metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Plugin", Name: name, UID: obj.UID})
		}
	}
	return owners
}

// store puts up with what others have added, as some managed clusters do to selectors.
func store(ctx context.Context, sess *session.Session, ref kube.Ref, wanted configuration) error {
	wanted.Annotations = map[string]string{annotationDigest: plugin.Fingerprint(wanted)}
	stored, err := typed.Decode[configuration](sess.Get(ctx, ref))
	switch {
	case err != nil:
		return err
	case stored == nil:
		body, err := json.Marshal(wanted)
		if err != nil {
			return err
		}
		_, err = sess.Create(ctx, ref.Resource, "", body)
		return err
	case stored.Annotations[annotationDigest] == wanted.Annotations[annotationDigest] && equality.Semantic.DeepDerivative(wanted.Webhooks, stored.Webhooks):
		return nil
	}
	wanted.ResourceVersion = stored.ResourceVersion
	_, err = sess.Update(ctx, ref, "", wanted)
	return err
}
