package plugin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/lists"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/pipeline"
	"github.com/stagehost/stagehost/host/internal/sandbox"
	"github.com/stagehost/stagehost/host/internal/source"
)

const (
	// maxEntries bounds each list of a description, since each entry costs the host a controller or a call.
	maxEntries = 256
	// maxProviderName leaves room for it in the default finalizer.
	maxProviderName = 53
)

var (
	phaseName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	fieldPath = regexp.MustCompile(`^[A-Za-z][\w-]{0,62}(\.[A-Za-z][\w-]{0,62}){0,15}$`)
	kindName  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,62}$`)
)

// parseDescription checks a description. The error names the place of the first mistake.
func parseDescription(data []byte) (*Description, error) {
	// A later ABI may have changed any other field.
	switch version := gjson.GetBytes(data, "abi"); {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s gave no output; it must give the JSON of docs/abi.md", abi.ExportDescribe)
	case version.Int() > abi.Version:
		return nil, fmt.Errorf("it needs ABI version %d, and this host has version %d; upgrade Stagehost, or build it with an older SDK", version.Int(), abi.Version)
	}
	var raw struct {
		abi.Description
		Operator *wire.Operator `json:"operator"`
	}
	if err := json.Unmarshal(data, &raw); err != nil {
		return nil, fmt.Errorf("the output of %s is not the JSON of docs/abi.md: %w", abi.ExportDescribe, err)
	}
	d := &Description{Name: raw.Name, Version: pipeline.Shorten(raw.Version, 128), Provides: raw.Provides, Extends: raw.Extends, Operator: raw.Operator}
	if err := d.check(raw.Description); err != nil {
		return nil, fmt.Errorf("its description is wrong: %w", err)
	}
	if d.Operator != nil {
		return d, d.Operator.Check()
	}
	return d, nil
}

func (d *Description) check(raw abi.Description) (err error) {
	switch {
	case raw.ABI != abi.Version:
		return fmt.Errorf(`it must have "abi": %d`, abi.Version)
	case len(content.IsDNS1123Label(raw.Name)) > 0:
		return fmt.Errorf("name %.80q must be at most 63 lower-case letters, digits and dashes", raw.Name)
	case len(raw.Provides)+len(raw.Extends) == 0:
		return errors.New("it neither provides nor extends a type")
	case max(len(raw.Provides), len(raw.Extends), len(raw.Permissions.HTTP), len(raw.Permissions.TCP), len(raw.Permissions.State)) > maxEntries:
		return fmt.Errorf("a list has more than %d entries", maxEntries)
	}
	var moreVerbs []string
	if d.Operator != nil {
		moreVerbs = grant.OperatorVerbs
	}
	d.Asked, err = grant.FromPermissions(raw.Permissions, moreVerbs...)
	if err != nil {
		return err
	}
	for i, text := range raw.CRDs {
		if err := d.addCRDs(text); err != nil {
			return fmt.Errorf("crds[%d]: %w", i, err)
		}
	}
	for i := range d.Provides {
		if err := d.checkProvides(i); err != nil {
			return fmt.Errorf("provides[%d]: %w", i, err)
		}
	}
	for i := range d.Extends {
		if err := d.checkExtends(i); err != nil {
			return fmt.Errorf("extends[%d]: %w", i, err)
		}
	}
	if d.Operator != nil {
		return d.checkOperator()
	}
	return nil
}

// anyKind is what an entry with no kind asks for.
var anyKind = schema.GroupKind{Group: "*", Kind: "*"}

func checkKind(kind schema.GroupKind) error {
	if kind.Group == v1alpha1.GroupVersion.Group {
		return fmt.Errorf("group %s is the host's own", kind.Group)
	}
	if !kindName.MatchString(kind.Kind) || kind.Group != "" && len(content.IsDNS1123Subdomain(kind.Group)) > 0 {
		return fmt.Errorf("group %.80q and kind %.80q do not name a kind; a group has no version", kind.Group, kind.Kind)
	}
	return nil
}

// ask adds a kind to what the plugin wants granted.
func (d *Description) ask(verb string, kind schema.GroupKind, optional bool) {
	i := slices.IndexFunc(d.Asked.Kinds, func(k v1alpha1.KindGrant) bool {
		return k.Group == kind.Group && k.Kind == kind.Kind && k.Optional == optional
	})
	if i < 0 {
		i = len(d.Asked.Kinds)
		d.Asked.Kinds = append(d.Asked.Kinds, v1alpha1.KindGrant{Group: kind.Group, Kind: kind.Kind, Optional: optional})
	}
	d.Asked.Kinds[i].Verbs = lists.Union(d.Asked.Kinds[i].Verbs, verb)
}

func (d *Description) addCRDs(text string) error {
	crds, err := ParseCRDs([]byte(text))
	if err != nil {
		return err
	}
	for _, definition := range crds {
		if slices.ContainsFunc(d.CRDs, func(other crd.Shipped) bool { return other.Name == definition.Name }) {
			return fmt.Errorf("CRD %s is there twice", definition.Name)
		}
		d.CRDs = append(d.CRDs, definition)
		if len(d.CRDs) > maxEntries {
			return fmt.Errorf("there are more than %d CRDs", maxEntries)
		}
		if err := checkKind(definition.GroupKind); err != nil {
			return err
		}
		d.ask(grant.Install, definition.GroupKind, false)
	}
	return nil
}

// ParseCRDs reads the CustomResourceDefinitions of a YAML or JSON text.
func ParseCRDs(text []byte) ([]crd.Shipped, error) {
	documents, err := source.Documents(text)
	if err != nil {
		return nil, err
	}
	var crds []crd.Shipped
	for _, document := range documents {
		var definition apiextensionsv1.CustomResourceDefinition
		if err := json.Unmarshal(document, &definition); err != nil {
			return nil, err
		}
		if definition.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
			return nil, fmt.Errorf("it holds a %.80q of %.80q, not a CustomResourceDefinition of apiextensions.k8s.io/v1", definition.Kind, definition.APIVersion)
		}
		if want := definition.Spec.Names.Plural + "." + definition.Spec.Group; definition.Name != want || len(content.IsDNS1123Subdomain(want)) > 0 {
			return nil, fmt.Errorf("CRD %.80q must be named by its plural and group, as %.80q", definition.Name, want)
		}
		crds = append(crds, crd.Shipped{
			Name: definition.Name, GroupKind: schema.GroupKind{Group: definition.Spec.Group, Kind: definition.Spec.Names.Kind}, Plural: definition.Spec.Names.Plural,
			JSON: document, Digest: sandbox.Digest(document), Versions: crd.VersionNames(definition.Spec), Conversion: definition.Spec.Conversion,
		})
	}
	return crds, nil
}

func (d *Description) checkProvides(i int) error {
	entry := &d.Provides[i]
	key, bound := KeyOf(entry.APIVersion, entry.Kind, entry.Name), entry.Kind == ""
	version, err := schema.ParseGroupVersion(entry.APIVersion)
	switch {
	case bound && (entry.Name == "" || entry.APIVersion != ""):
		return errors.New("it needs apiVersion and kind, or else only a name, to be bound by a ProviderType")
	case !bound && (err != nil || len(content.IsDNS1123Label(version.Version)) > 0):
		return fmt.Errorf("apiVersion %.80q is not of the form group/version", entry.APIVersion)
	case entry.Name != "" && (len(content.IsDNS1123Label(entry.Name)) > 0 || len(entry.Name) > maxProviderName):
		return fmt.Errorf("name %.80q must be at most %d lower-case letters, digits and dashes", entry.Name, maxProviderName)
	case bound && entry.Fleet:
		return errors.New("an entry with no kind cannot be reconciled in the fleet")
	case d.Entry(key, bound) != entry:
		return errors.New("an earlier entry has the same kind and name")
	}
	if _, err := labels.Parse(string(entry.Selector)); err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	entry.Finalizer = cmp.Or(entry.Finalizer, strings.TrimSuffix("stagehost.dev/finalizer-"+entry.Name, "-"))
	for _, finalizer := range append([]string{entry.Finalizer}, entry.PreviousFinalizers...) {
		if len(content.IsLabelKey(finalizer)) > 0 || finalizer == "orphan" || finalizer == "foregroundDeletion" {
			return fmt.Errorf("%.80q is not a finalizer such as example.com/cleanup", finalizer)
		}
	}
	for stage, phases := range entry.Stages {
		if len(phases) > maxEntries {
			return fmt.Errorf("stage %.80s has more than %d phases", stage, maxEntries)
		}
		for j, phase := range phases {
			if err := checkPhase(stage, phase, slices.IndexFunc(phases, named(phase.Name)) < j); err != nil {
				return err
			}
		}
	}
	if bound {
		d.ask(grant.Bind, anyKind, false)
		return d.checkReviews(entry, anyKind)
	}
	if err := checkKind(key.GroupKind); err != nil {
		return err
	}
	// An entry with no name holds the kind's own place, which it must not take from another plugin.
	if !OnlyReviews(entry) || entry.Name == "" && d.Ships(key.GroupKind) == nil {
		d.ask(grant.Provide, key.GroupKind, false)
	}
	if entry.Fleet {
		d.ask(grant.Fleet, key.GroupKind, false)
	}
	return d.checkReviews(entry, key.GroupKind)
}

func named(name string) func(abi.Phase) bool {
	return func(phase abi.Phase) bool { return phase.Name == name }
}

func checkPhase(stage abi.Stage, phase abi.Phase, repeated bool) error {
	var fields []string
	if phase.Memoize != nil {
		fields = phase.Memoize.Fields
	}
	switch name := phase.Name; {
	case !slices.Contains(pipeline.Stages, stage):
		return fmt.Errorf("stage %.80q is not preflight, normal, status, delete, mutate, validate or convert", stage)
	case !phaseName.MatchString(name):
		return fmt.Errorf("phase name %.80q must be at most 63 letters, digits, dots, dashes and underscores", name)
	case repeated:
		return fmt.Errorf("stage %s has two phases named %s", stage, name)
	case len(fields) > maxEntries || slices.ContainsFunc(fields, func(field string) bool { return !fieldPath.MatchString(field) }):
		return fmt.Errorf("memoize.fields of phase %s must be at most %d dotted paths, such as spec.replicas", name, maxEntries)
	}
	return checkReviewOptions(stage, phase)
}

func (d *Description) checkExtends(i int) error {
	entry := d.Extends[i]
	kind := schema.GroupKind{Group: entry.Group, Kind: entry.Kind}
	repeated := slices.ContainsFunc(d.Extends[:i], func(other abi.Extends) bool {
		overlap := other.Provider == entry.Provider || other.Provider == "" || entry.Provider == ""
		return overlap && other.Group == entry.Group && other.Kind == entry.Kind && other.Stage == entry.Stage && other.Name == entry.Name
	})
	if own := d.Entry(TypeKey{kind, entry.Provider}, false); own != nil {
		repeated = repeated || slices.ContainsFunc(own.Stages[entry.Stage], named(entry.Name))
	}
	if err := checkPhase(entry.Stage, phaseOf(entry), repeated); err != nil {
		return err
	}
	switch anchors := entry.Before + entry.After + entry.Replace; {
	case anchors != cmp.Or(entry.Before, entry.After, entry.Replace):
		return errors.New("it may have only one of before, after and replace")
	case len(anchors) > 127:
		return errors.New("its anchor is too long to be a phase")
	case entry.OnFailure != "" && entry.OnFailure != abi.FailurePolicyFail && entry.OnFailure != abi.FailurePolicyIgnore:
		return fmt.Errorf("onFailure %.80q is not fail or ignore", entry.OnFailure)
	case entry.Replace != "" && entry.Optional:
		return errors.New("a phase that replaces another cannot be optional")
	}
	if err := checkKind(kind); err != nil {
		return err
	}
	switch {
	case entry.Replace != "":
		d.ask(grant.Replace, kind, false)
	case !pipeline.IsReview(entry.Stage):
		d.ask(grant.Extend, kind, false)
	}
	if !pipeline.IsReview(entry.Stage) {
		return nil
	}
	return d.addReview(ReviewPhase{kind, entry.Stage, phaseOf(entry)})
}

func phaseOf(entry abi.Extends) abi.Phase {
	return abi.Phase{Name: entry.Name, Memoize: entry.Memoize, Operations: entry.Operations, Optional: entry.Optional, OnFailure: entry.OnFailure}
}
