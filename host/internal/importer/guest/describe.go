package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// maxName is the host's limit on the name of a provides entry, which is below that on a phase's.
const maxName = 53

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

type description struct {
	abi.Description
	Operator wire.Operator `json:"operator"`
}

func (o *Operator) describe() ([]byte, error) {
	d := &description{
		Description: abi.Description{ABI: abi.Version, Name: o.launch.Name, Version: o.launch.Version, CRDs: o.launch.CRDs},
		Operator:    wire.Operator{Format: wire.Format, KeepsMemory: o.launch.KeepsMemory, Accepted: o.launch.Accepted},
	}
	if err := json.Unmarshal(o.launch.Permissions, &d.Permissions); err != nil {
		return nil, err
	}
	for _, c := range o.controllers {
		o.describeController(d, c)
	}
	o.describeAdmission(d)
	o.describeConversion(d)
	o.findGuesses()
	o.metrics.begin(o.platform.Metrics)
	hasIndexes := slices.ContainsFunc(o.informers, func(i *informer) bool { return len(i.indexes) > 0 })
	d.Operator.NeedsTending = hasIndexes || len(o.metrics.scraped) > 0
	d.Operator.Findings = slices.Concat(o.launch.Findings, o.findings)
	if len(d.Provides) == 0 {
		return nil, errors.Join(errors.New("the operator has no controller and no webhook once its manager has started"), d.Operator.Check())
	}
	return json.Marshal(d)
}

// label makes any text fit for the name of an entry or a phase.
func label(text string) string {
	name := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if len(name) > maxName {
		return fmt.Sprintf("%s%08x", name[:maxName-8], crc32.ChecksumIEEE([]byte(text)))
	}
	return name
}

func (o *Operator) ships(kind schema.GroupKind) bool {
	return slices.ContainsFunc(o.launch.Kinds, func(k wire.Kind) bool { return k.Shipped && k.Group == kind.Group && k.Kind == kind.Kind })
}

func kindOf(entry abi.Provides) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(entry.APIVersion, entry.Kind)
}

// addEntry gives the kind's own place only to the first entry of a kind whose CRD is the operator's.
func (o *Operator) addEntry(d *description, kind schema.GroupVersionKind, name, selector string) *abi.Provides {
	isTaken := func(name string) bool {
		return slices.ContainsFunc(d.Provides, func(e abi.Provides) bool { return kindOf(e).GroupKind() == kind.GroupKind() && e.Name == name })
	}
	ownsStatus := false
	entry := abi.Provides{OwnsStatus: &ownsStatus, Selector: abi.Selector(selector), Stages: abi.Stages{}}
	entry.APIVersion, entry.Kind = kind.ToAPIVersionAndKind()
	if !o.ships(kind.GroupKind()) || selector != "" || isTaken("") {
		entry.Name = label(o.launch.Name + "-" + name)
	}
	for n := 2; isTaken(entry.Name); n++ {
		entry.Name = label(fmt.Sprint(o.launch.Name, "-", name, "-", n))
	}
	d.Provides = append(d.Provides, entry)
	return &d.Provides[len(d.Provides)-1]
}

func (o *Operator) describeController(d *description, c *controller) {
	if c.kind.Empty() {
		o.find(wire.FindingSource, "controller %s watches no kind, and would never run", c.Name)
		return
	}
	entry := o.addEntry(d, c.kind, c.Name, "")
	entry.Stages[abi.StageNormal] = []abi.Phase{{Name: wire.PhaseReconcile}}
	c.APIVersion, c.Kind, c.Provider = entry.APIVersion, entry.Kind, entry.Name
	for _, i := range o.informers {
		for _, h := range i.handlers {
			if h.controller != c {
				continue
			}
			at := slices.IndexFunc(c.Sources, func(source wire.Source) bool { return source.Informer == i.Informer })
			if at < 0 {
				at = len(c.Sources)
				c.Sources = append(c.Sources, wire.Source{Informer: i.Informer, ResyncMillis: i.resync.Milliseconds()})
			}
			o.describeHandler(&c.Sources[at], h)
		}
	}
	d.Operator.Controllers = append(d.Operator.Controllers, c.Controller)
	o.findState(c)
}

// kindOfResource goes by the CRDs, and then by the names that the scheme's kinds would have.
func (o *Operator) kindOfResource(resource schema.GroupVersionResource) (_ schema.GroupVersionKind, isKnown bool) {
	if kind, err := o.manager.GetRESTMapper().KindFor(resource); err == nil {
		return kind, true
	}
	for kind := range o.manager.GetScheme().AllKnownTypes() {
		if guess, _ := meta.UnsafeGuessKindToResource(kind); guess == resource {
			return kind, true
		}
	}
	return schema.GroupVersionKind{}, false
}

func (o *Operator) describeAdmission(d *description) {
	for _, path := range o.manager.webhooks.paths {
		if path != convertPath && !slices.ContainsFunc(o.launch.Webhooks, func(hook wire.Webhook) bool { return hook.Path == path }) {
			o.find(wire.FindingWebhook, "no webhook configuration has path %s, so nothing would call it", path)
		}
	}
	for _, hook := range o.launch.Webhooks {
		if !o.manager.webhooks.has(hook.Path) {
			o.find(wire.FindingWebhook, "webhook %s would not be called, since the operator serves nothing at %s", hook.Name, hook.Path)
			continue
		}
		for _, part := range hook.Unsupported {
			o.find(wire.FindingWebhook, "webhook %s would run without its %s", hook.Name, part)
		}
		resource := schema.GroupVersionResource{Group: hook.Group, Version: hook.Version, Resource: hook.Resource}
		kind, isKnown := o.kindOfResource(resource)
		if !isKnown {
			o.find(wire.FindingWebhook, "webhook %s would not be called for %s of %s, which is not one known kind", hook.Name, hook.Resource, resource.GroupVersion())
			continue
		}
		o.describeWebhook(d, kind, hook)
	}
}

func (o *Operator) describeWebhook(d *description, kind schema.GroupVersionKind, hook wire.Webhook) {
	stage, phase := abi.StageMutate, abi.Phase{Name: label(hook.Name)}
	if hook.IgnoresFailure {
		phase.OnFailure = abi.FailurePolicyIgnore
	}
	if !hook.IsMutating {
		stage = abi.StageValidate
		operations, _ := json.Marshal(hook.Operations) // strings, which the importer has checked
		_ = phase.Operations.UnmarshalJSON(operations)
	}
	o.hooks[hookID{kind, stage, phase.Name}] = hook
	var entry *abi.Provides
	if i := slices.IndexFunc(d.Provides, func(e abi.Provides) bool { return kindOf(e) == kind && string(e.Selector) == hook.Selector }); i >= 0 {
		entry = &d.Provides[i]
	} else {
		entry = o.addEntry(d, kind, kind.Version, hook.Selector)
	}
	entry.Stages[stage] = append(entry.Stages[stage], phase)
}

func (o *Operator) describeConversion(d *description) {
	if !o.manager.webhooks.has(convertPath) {
		return
	}
	seen := map[schema.GroupKind]int{}
	for _, known := range o.launch.Kinds {
		kind := schema.GroupVersionKind{Group: known.Group, Version: known.Version, Kind: known.Kind}
		seen[kind.GroupKind()]++
		if !known.Shipped || seen[kind.GroupKind()] != 2 || !o.converts(kind) {
			continue
		}
		var entry *abi.Provides
		if i := slices.IndexFunc(d.Provides, func(e abi.Provides) bool { return kindOf(e).GroupKind() == kind.GroupKind() }); i >= 0 {
			entry = &d.Provides[i]
		}
		if entry == nil {
			entry = o.addEntry(d, kind, kind.Version, "")
		}
		entry.Stages[abi.StageConvert] = []abi.Phase{{Name: "convert"}}
	}
}

func (o *Operator) converts(kind schema.GroupVersionKind) bool {
	if _, isRegistered := o.manager.converters.GetConverter(kind.GroupKind()); isRegistered {
		return true
	}
	object, err := o.manager.GetScheme().New(kind)
	if err != nil {
		return false
	}
	isConvertible, _ := conversion.IsConvertible(o.manager.GetScheme(), object) // the builder has refused one that is so in part
	return isConvertible
}
