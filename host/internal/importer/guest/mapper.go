package guest

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// mapper asks the host about kinds. At start-up, and about resources, it knows only the built-in kinds and the operator's own.
type mapper struct {
	*meta.DefaultRESTMapper
	operator *Operator
}

// NewMapper stands in for apiutil.NewDynamicRESTMapper.
func (o *Operator) NewMapper(config *rest.Config) (meta.RESTMapper, error) {
	if err := checkCluster(config); err != nil {
		return nil, err
	}
	var versions []schema.GroupVersion
	for _, kind := range o.launch.Kinds {
		if version := (schema.GroupVersion{Group: kind.Group, Version: kind.Version}); !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	m := mapper{meta.NewDefaultRESTMapper(versions), o}
	for _, kind := range o.launch.Kinds {
		version := schema.GroupVersion{Group: kind.Group, Version: kind.Version}
		m.AddSpecific(version.WithKind(kind.Kind), version.WithResource(kind.Plural), version.WithResource(strings.ToLower(kind.Kind)), scopeOf(kind.Namespaced))
	}
	return m, nil
}

func scopeOf(isNamespaced bool) meta.RESTScope {
	if isNamespaced {
		return meta.RESTScopeNamespace
	}
	return meta.RESTScopeRoot
}

func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mappings, err := m.RESTMappings(kind, versions...)
	if err != nil {
		return nil, err
	}
	return mappings[0], nil
}

// RESTMappings answers for a list's kind too, as client-go's mapper does. A cache of several namespaces asks about those.
func (m mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	item, isList := strings.CutSuffix(kind.Kind, "List")
	if isList && !m.operator.ships(kind) { // a kind of its own may be named AllowList
		mappings, err := m.mappingsOf(schema.GroupKind{Group: kind.Group, Kind: item}, versions)
		for _, mapping := range mappings {
			mapping.GroupVersionKind.Kind = kind.Kind
		}
		if !meta.IsNoMatchError(err) {
			return mappings, err
		}
	}
	return m.mappingsOf(kind, versions)
}

func (m mapper) mappingsOf(kind schema.GroupKind, versions []string) (mappings []*meta.RESTMapping, _ error) {
	o := m.operator
	known, err := m.DefaultRESTMapper.RESTMappings(kind, versions...)
	if !o.isServing && (err == nil || o.isWarming) {
		return known, err
	}
	versions = slices.DeleteFunc(slices.Clone(versions), func(version string) bool { return version == "" })
	if len(versions) == 0 {
		versions = m.versionsOf(kind, known)
	}
	for _, version := range versions {
		mapping, err := m.discover(kind.WithVersion(version))
		if err != nil {
			return nil, err
		}
		if mapping != nil {
			mappings = append(mappings, mapping)
		}
	}
	if len(mappings) == 0 {
		o.find(wire.FindingStartUp, "kind %s is looked up, and taken not to be served", kind)
		return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
	}
	return mappings, nil
}

// versionsOf is for a caller that would take any.
func (m mapper) versionsOf(kind schema.GroupKind, known []*meta.RESTMapping) (versions []string) {
	for _, mapping := range known {
		versions = append(versions, mapping.GroupVersionKind.Version)
	}
	if len(versions) > 0 || m.operator.manager == nil {
		return versions
	}
	for _, version := range m.operator.manager.GetScheme().VersionsForGroupKind(kind) {
		versions = append(versions, version.Version)
	}
	return versions
}

// discover returns nil for a kind that the cluster does not serve.
func (m mapper) discover(kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	o := m.operator
	guess, _ := meta.UnsafeGuessKindToResource(kind)
	found := abi.DiscoverResult{Resource: guess.Resource, Namespaced: true}
	if o.isServing {
		err := o.call(abi.ImportKubeDiscover, abi.ObjectRef{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}, &found)
		if refusal := (*abi.Error)(nil); errors.As(err, &refusal) && refusal.Reason == abi.ReasonNoKindMatch {
			return nil, nil
		}
		if err != nil {
			return nil, asStatusError(err)
		}
	} else {
		o.guessed = append(o.guessed, kind)
	}
	return &meta.RESTMapping{GroupVersionKind: kind, Resource: kind.GroupVersion().WithResource(found.Resource), Scope: scopeOf(found.Namespaced)}, nil
}

// findGuesses names the kinds that start-up took to be served. For one that it watches, the host says if it is not.
func (o *Operator) findGuesses() {
	for _, kind := range o.guessed {
		if !slices.ContainsFunc(o.informers, func(i *informer) bool { return i.id.kind == kind }) {
			o.find(wire.FindingStartUp, "kind %s of %s is looked up, and taken to be served and namespaced", kind.Kind, kind.GroupVersion())
		}
	}
}
