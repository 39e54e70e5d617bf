package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/aro/api/azure"
	"github.com/stagehost/stagehost/plugins/aro/internal/arm"
	"github.com/stagehost/stagehost/plugins/aro/internal/request"
	"github.com/stagehost/stagehost/sdk"
)

const (
	// These are stored before the first request that creates anything, so that deletion finds it after a crash, and
	// needs no credential if there was none.
	annotationID           = "aro.stagehost.dev/id"
	annotationControlPlane = "aro.stagehost.dev/control-plane"
	// annotationCreated marks what Azure has once made, even after a move or a restore has lost its status.
	annotationCreated = "aro.stagehost.dev/created"

	// The state keys: where the resource is, what it should be, and what it is.
	keyID, keyWanted, keyLive = "id", "wanted", "live"
)

// resource is a cluster or a pool in Azure. It reads before it writes, so no request is lost or made twice by a crash.
type resource struct {
	task
	status       *azure.Resource
	object       *sdk.ObjectMeta
	controlPlane *controlPlane
	kube         sdk.Kube
	state        sdk.State
	ref          abi.ObjectRef

	id string
	// body is what the render phase and its extensions want.
	body json.RawMessage
}

func resourceOf[P any](ctx context.Context, g *sdk.Group[P], object *sdk.ObjectMeta, status *azure.Resource, cp *controlPlane) (*resource, error) {
	c, err := configOf(g)
	if err != nil {
		return nil, err
	}
	credential, err := credentialOf(ctx, g.Kube, cp, c)
	if err != nil {
		return nil, err
	}
	r := &resource{status: status, object: object, controlPlane: cp, kube: g.Kube, state: g.State, ref: g.Ref()}
	r.task = task{Task: &status.Task, events: g, config: c, hold: arm.Hold{Cache: g.Cache, Key: "hold/" + object.UID}, azure: &arm.Client{
		Fetch: g.Fetch, Cache: g.Cache, ResourceManager: string(c.ResourceManager), Authority: string(c.Authority),
		Credential: credential, Subscription: cp.Spec.SubscriptionID, DefaultDelay: c.PollInterval.Duration,
	}}
	_, idErr := g.State.Get(keyID, &r.id)
	_, bodyErr := g.State.Get(keyWanted, &r.body)
	return r, errors.Join(idErr, bodyErr)
}

func ownerTag(object *sdk.ObjectMeta) string { return object.Namespace + "/" + object.Name }

// want ends a render phase.
func want[P any](state sdk.State, object *sdk.ObjectMeta, id string, body arm.Tracked[P]) error {
	tags := map[string]string{request.OwnerTag: ownerTag(object)}
	maps.Copy(tags, body.Tags)
	body.Tags = tags
	return errors.Join(state.Set(keyID, id), state.Set(keyWanted, body))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// seen is a resource as it was last read.
type seen struct {
	Wanted string
	At     time.Time
	Body   json.RawMessage
}

func (r *resource) seenKey() string { return "seen/" + r.object.UID }

// read returns nil if there is no resource. One that has succeeded is not read again until the resync, or until
// something else is wanted, however often the Cluster and the Nodes wake the object.
func (r *resource) read(ctx context.Context) (live *arm.Resource, err error) {
	var last seen
	found, _ := r.azure.Cache.Get(r.seenKey(), &last)
	fresh := !found || last.Wanted != digest(r.body) || time.Since(last.At) >= r.config.ResyncInterval.Duration
	if fresh {
		last = seen{Wanted: digest(r.body), At: time.Now()}
		if _, err := r.azure.Get(ctx, r.azure.URL(r.id), &last.Body); arm.IsAbsent(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	live = &arm.Resource{}
	if err := json.Unmarshal(last.Body, live); err != nil {
		return nil, sdk.Retry("BadResponse", "Azure's answer is not what its API describes: %w", err)
	}
	if fresh && live.Properties.ProvisioningState == arm.Succeeded && r.owns(live) {
		_ = r.azure.Cache.Set(r.seenKey(), last, r.config.ResyncInterval.Duration)
	}
	return live, r.state.Set(keyLive, last.Body)
}

func (r *resource) owns(live *arm.Resource) bool {
	for name, value := range live.Tags {
		if strings.EqualFold(name, request.OwnerTag) {
			return value == ownerTag(r.object)
		}
	}
	return false
}

func (r *resource) send(ctx context.Context, action azure.Action, method string, body []byte) error {
	_ = r.azure.Cache.Set(r.seenKey(), nil, 0)
	_, err := r.start(ctx, azure.Attempt{Action: action, Digest: digest(r.body)}, method, r.azure.URL(r.id), body)
	if err == nil || r.Operation != nil {
		r.status.ID, r.status.ProvisioningState = r.id, progress[action].reason
	}
	if err == nil {
		return sdk.After(0, sdk.Wait(progress[action].reason, "Azure is %s", progress[action].doing))
	}
	return err
}

// settle waits for the operation, and then reads what it left.
func (r *resource) settle(ctx context.Context) (*arm.Resource, error) {
	if _, err := r.follow(ctx); err != nil {
		return nil, err
	}
	r.Operation = nil
	return r.read(ctx)
}

var errVanished = errors.New("the resource is gone from Azure")

// provision returns nil once Azure has the resource and is not working on it. One that must not be made anew, and
// is gone, gives errVanished.
func (r *resource) provision(ctx context.Context, mayRecreate bool) error {
	_, isMarked := r.object.Annotations[annotationCreated]
	hasSucceeded := isMarked || r.status.Version != ""
	live, err := r.settle(ctx)
	switch {
	case err != nil:
		return err
	case live == nil && hasSucceeded && !mayRecreate:
		return errVanished
	case live != nil && !r.owns(live):
		return sdk.After(r.config.RetryInterval.Duration, sdk.Stop("NotOwned",
			"%s exists, and is not this object's; choose another name, or take it over by giving it the tag %s=%s", r.id, request.OwnerTag, ownerTag(r.object)))
	}
	if err := r.remember(ctx); err != nil {
		return err
	}
	if live == nil {
		r.status.Version = ""
		if err := r.markCreated(ctx, false); err != nil {
			return err
		}
		return r.send(ctx, azure.Create, "PUT", r.body)
	}

	state := live.Properties.ProvisioningState
	r.status.ID, r.status.ProvisioningState = r.id, state
	switch {
	case !arm.IsFinal(state):
		return r.hold.Set(r.config.PollInterval.Duration, state, "the resource is in state %s", state)
	case state == arm.Succeeded:
		r.status.Version = live.Properties.Version.ID
		return r.markCreated(ctx, true)
	case !hasSucceeded && r.Failure != nil && r.Failure.Action == azure.Create: // with no such record it may be in use
		return r.createFailed()
	}
	return nil
}

func (r *resource) markCreated(ctx context.Context, isCreated bool) error {
	if _, isMarked := r.object.Annotations[annotationCreated]; isMarked == isCreated {
		return nil
	}
	annotations := sdk.Object{annotationCreated: nil}
	if isCreated {
		annotations[annotationCreated] = "true"
	}
	return r.kube.MergePatch(ctx, r.ref, sdk.Object{"metadata": sdk.Object{"annotations": annotations}})
}

// createFailed sends nothing, since to Azure a second PUT is an update, which creates nothing.
func (r *resource) createFailed() error {
	const format = "Azure failed at creating the resource, and does not try again: %s. To start over, mend the cause and run: az resource delete --ids %s"
	return sdk.After(r.config.RetryInterval.Duration, sdk.Stop("CreateFailed", format, r.Failure.Message, r.id))
}

func (r *resource) remember(ctx context.Context) error {
	var wanted arm.Resource
	if err := json.Unmarshal(r.body, &wanted); err != nil {
		return sdk.Stop("InvalidState", "state key %s does not hold an Azure resource: %w", keyWanted, err)
	}
	r.status.Tags = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(r.status.Tags, maps.Keys(wanted.Tags)))))
	if stored := r.object.Annotations; stored[annotationID] == r.id && stored[annotationControlPlane] == r.controlPlane.Name {
		return nil
	}
	return r.kube.MergePatch(ctx, r.ref, sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{annotationID: r.id, annotationControlPlane: r.controlPlane.Name}}})
}

// compared returns what provision read, and what is wanted.
func compared[P any](r *resource) (live, wanted arm.Tracked[P], err error) {
	_, err = r.state.Get(keyLive, &live)
	return live, wanted, errors.Join(err, json.Unmarshal(r.body, &wanted))
}

// tagsAfter keeps the tags that others have set, such as by policy. Azure ignores the case of their names.
func (r *resource) tagsAfter(live, wanted map[string]string) map[string]string {
	tags := map[string]string{}
	for name, value := range live {
		if !slices.ContainsFunc(r.status.Tags, func(own string) bool { return strings.EqualFold(own, name) }) {
			tags[name] = value
		}
	}
	maps.Copy(tags, wanted)
	return tags
}

// update adds the version and the tags to a patch, and sends it unless there is nothing to do.
func (r *resource) update(ctx context.Context, patch arm.Patch) error {
	live, wanted, err := compared[arm.Common](r)
	if err != nil {
		return err
	}
	sameTag := func(name, value string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(live.Tags)), func(other string) bool { return strings.EqualFold(name, other) && live.Tags[other] == value })
	}
	tags := r.tagsAfter(live.Tags, wanted.Tags)
	for name, value := range tags {
		if len(tags) != len(live.Tags) || !sameTag(name, value) {
			patch.Tags = tags
		}
	}
	// After a failed update Azure shows what was asked for, not what it reached.
	if live.Properties.Version != wanted.Properties.Version || live.Properties.ProvisioningState != arm.Succeeded {
		patch.Properties.Version = wanted.Properties.Version
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if string(body) != "{}" {
		return r.send(ctx, azure.Update, "PATCH", body)
	}
	r.Failure, r.status.Tags = nil, slices.Sorted(maps.Keys(wanted.Tags))
	return nil
}

// wasSubmitted reports whether Azure may have anything of an object's.
func wasSubmitted(object *sdk.ObjectMeta, status *azure.Resource) bool {
	return !isManagedElsewhere(object) && (object.Annotations[annotationID] != "" || status.ID != "")
}

// remove returns nil once Azure has nothing of the object's. check, which may be nil, can hold the request back.
func (r *resource) remove(ctx context.Context, check func(context.Context) error) error {
	if r.id = r.status.ID; r.id == "" {
		r.id = r.object.Annotations[annotationID]
	}
	// Azure takes a DELETE whatever else it is doing.
	if r.hold.Key += "/delete"; r.Operation != nil && r.Operation.Action != azure.Delete {
		r.Operation = nil
	}
	_ = r.azure.Cache.Set(r.seenKey(), nil, 0)
	switch live, err := r.settle(ctx); {
	case err != nil || live == nil:
		return err
	case !r.owns(live):
		r.Warning("NotOwned", "%s is left as it is, since its tag %s does not name this object", r.id, request.OwnerTag)
		return nil
	case live.Properties.ProvisioningState == arm.Deleting:
		r.status.ProvisioningState = arm.Deleting
		return r.hold.Set(r.config.PollInterval.Duration, arm.Deleting, "Azure is %s", progress[azure.Delete].doing)
	}
	if check != nil {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return r.send(ctx, azure.Delete, "DELETE", nil)
}
