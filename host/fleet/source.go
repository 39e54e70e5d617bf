package fleet

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/cache"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/loop"
)

const (
	labelKubeconfig = "sigs.k8s.io/multicluster-runtime-kubeconfig"
	clusterGroup    = "cluster.x-k8s.io"

	reasonConnecting    = "Connecting"
	reasonNotReady      = "ControlPlaneNotReady"
	reasonNoKubeconfig  = "NoKubeconfig"
	reasonBadKubeconfig = "BadKubeconfig"
	reasonUnreachable   = "Unreachable"
)

// problem is why a cluster cannot be connected as it should be.
type problem struct{ reason, message string }

// entry is what the management cluster says of a cluster.
type entry struct {
	object   corev1.ObjectReference
	labels   map[string]string
	deleting bool
	// Either kubeconfig or absent is set.
	kubeconfig []byte
	absent     *problem
}

// run follows the management cluster. Its reads are cached, and Secrets are watched as metadata only.
func (f *Fleet) run(ctx context.Context) error {
	config := rest.CopyConfig(f.manager.GetConfig())
	config.QPS = cmp.Or(config.QPS, -1)
	objects, err := cache.New(ctx, config, cache.Options{Log: f.log})
	if err != nil {
		return err
	}
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return err
	}
	// The manager's recorder would keep only the first message of each reason.
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{QPS: 0.1}))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: core.Events("")})
	f.events = broadcaster.NewRecorder(f.manager.GetScheme(), corev1.EventSource{Component: kube.FieldManager})
	var members sync.WaitGroup
	defer members.Wait()
	var reported string
	loop.Follow(ctx, objects, loop.NewSignal(), wait.Backoff{Duration: time.Second}, func(sess *session.Session) bool {
		entries, complete, err := f.list(ctx, sess)
		switch {
		case err == nil:
			reported = ""
			f.take(ctx, entries, &members)
		case ctx.Err() == nil && err.Error() != reported:
			reported = err.Error()
			f.log.Error(err, "Cannot list the fleet's clusters; they stay as they are")
		}
		return complete
	})
	return nil
}

// list is not complete if a Secret could not be read.
func (f *Fleet) list(ctx context.Context, s *session.Session) (entries []entry, complete bool, err error) {
	if f.options.Source == Secrets {
		secrets, _, err := s.List(ctx, session.Query{Resource: kube.Secrets, Selector: labels.SelectorFromSet(labels.Set{labelKubeconfig: "true"})})
		for _, secret := range secrets {
			entries = append(entries, entryFor(secret).with(secret))
		}
		return entries, err == nil, err
	}

	clusters, err := listClusters(ctx, s)
	complete = err == nil
	for _, object := range clusters {
		e := entryFor(object)
		if !hasControlPlane(object) {
			e.absent = &problem{reasonNotReady, "its control plane is not up yet"}
			entries = append(entries, e)
			continue
		}
		name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name + "-kubeconfig"}
		secret, err := s.Get(ctx, kube.Ref{Resource: kube.Secrets, Key: name})
		switch {
		case secret != nil:
			e = e.with(secret)
		case err != nil:
			complete = false
			e.absent = &problem{reasonNoKubeconfig, fmt.Sprintf("cannot read Secret %s: %v", name, err)}
		default:
			e.absent = &problem{reasonNoKubeconfig, fmt.Sprintf("there is no Secret %s", name)}
		}
		entries = append(entries, e)
	}
	return entries, complete, err
}

// listClusters finds none while the CRD is absent, and the session is woken when it comes.
func listClusters(ctx context.Context, s *session.Session) ([]*kube.Object, error) {
	resource, err := s.Resolve(ctx, clusterGroup+"/v1beta2", "Cluster")
	if apierrors.ReasonForError(err) == kube.ReasonNoKindMatch {
		resource, err = s.Resolve(ctx, clusterGroup+"/v1beta1", "Cluster")
	}
	if apierrors.ReasonForError(err) == kube.ReasonNoKindMatch {
		if crd, _ := s.Definition(ctx, "clusters."+clusterGroup); crd == nil || !crd.CRD.Established {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	clusters, _, err := s.List(ctx, session.Query{Resource: resource, Selector: labels.Everything()})
	return clusters, err
}

// hasControlPlane knows the fields of both API versions.
func hasControlPlane(cluster *kube.Object) bool {
	status := gjson.GetBytes(cluster.Body, "status")
	return status.Get("initialization.controlPlaneInitialized").Bool() || status.Get("controlPlaneReady").Bool() ||
		status.Get(`conditions.#(type=="ControlPlaneInitialized").status`).Str == "True"
}

func entryFor(o *kube.Object) entry {
	return entry{
		object: corev1.ObjectReference{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID},
		labels: o.Labels, deleting: o.DeletionTimestamp != nil,
	}
}

func (e entry) with(secret *kube.Object) entry {
	keys := []string{"value", "kubeconfig", "value.yaml"}
	for _, key := range keys {
		e.kubeconfig, _ = base64.StdEncoding.DecodeString(gjson.GetBytes(secret.Body, "data."+gjson.Escape(key)).Str)
		if len(e.kubeconfig) > 0 {
			return e
		}
	}
	e.absent = &problem{reasonNoKubeconfig, fmt.Sprintf("%s has none of the keys %s", secret, strings.Join(keys, ", "))}
	return e
}

// take starts, tells and stops the members. It waits for none of them.
func (f *Fleet) take(ctx context.Context, entries []entry, members *sync.WaitGroup) {
	f.mu.Lock()
	defer f.mu.Unlock()
	gone, changed := maps.Clone(f.members), !f.listed
	for _, e := range entries {
		name := multicluster.ClusterName(e.object.Namespace + "/" + e.object.Name)
		m := f.members[name]
		// Another Cluster under the same name must not be served by the connection to the last.
		if m != nil && (m.entry.object.UID == e.object.UID || f.options.Source == Secrets) {
			delete(gone, name)
		} else {
			m = f.newMember(ctx, name)
			f.members[name], changed = m, true
			members.Go(m.run)
		}
		changed = m.tell(e) || changed
	}
	for name, m := range gone {
		m.stop()
		if f.members[name] == m {
			delete(f.members, name)
		}
		m.log.Info("Cluster has left the fleet")
	}
	f.listed = true
	if changed || len(gone) > 0 {
		f.announce()
	}
}
