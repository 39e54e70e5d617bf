package providertype

import (
	"cmp"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/grant"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

func TestChooseRecord(t *testing.T) {
	key := plugin.KeyOf("a.io/v1", "Thing", "any")
	binder := func(granted string) *plugin.Serving {
		kinds := func(kind string) v1alpha1.Grants {
			return v1alpha1.Grants{Kinds: []v1alpha1.KindGrant{{Group: "*", Kind: kind, Verbs: []string{grant.Bind}}}}
		}
		return &plugin.Serving{State: plugin.Running, Current: &plugin.Version{
			Artifact: &plugin.Artifact{Description: &plugin.Description{Provides: []abi.Provides{{Name: "any"}}}},
			Caller:   &hostcall.Plugin{Grants: grant.New("p", kinds("*"), new(kinds(granted)))},
		}}
	}
	owner := &plugin.Serving{State: plugin.Running, Current: &plugin.Version{
		Artifact: &plugin.Artifact{Description: &plugin.Description{Provides: []abi.Provides{{APIVersion: "a.io/v1", Kind: "Thing", Name: "any"}}}},
	}}
	binding := func(name string, finalizers ...string) *v1alpha1.ProviderType {
		return &v1alpha1.ProviderType{
			ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers},
			Spec:       v1alpha1.ProviderTypeSpec{Binding: &v1alpha1.Binding{Plugin: name, Provider: "any", APIVersion: "a.io/v1", Kind: "Thing"}},
		}
	}
	hosts := &v1alpha1.ProviderType{ObjectMeta: metav1.ObjectMeta{Name: "hosts"}, Status: v1alpha1.ProviderTypeStatus{APIVersion: "a.io/v1", Kind: "Thing", Provider: "any"}}
	mistyped := binding("granted")
	mistyped.Spec.Binding.APIVersion = "a.io/v9"
	resolve := func(apiVersion, _ string) error {
		if apiVersion != "a.io/v1" {
			return kube.Errorf(kube.ReasonNoKindMatch, "no such version")
		}
		return nil
	}
	type records = []*v1alpha1.ProviderType
	for name, c := range map[string]struct {
		records      records
		owner        *plugin.Serving
		want, reason string
	}{
		"a granted binding takes over":      {records{hosts, binding("granted")}, owner, "granted", "Conflict"},
		"an ungranted one does not":         {records{hosts, binding("denied")}, owner, "hosts", "GrantsMissing"},
		"nor one of no version":             {records{hosts, mistyped}, owner, "hosts", "KindNotServed"},
		"nor one of no plugin":              {records{hosts, binding("nobody")}, nil, "hosts", "PluginUnavailable"},
		"nor before the owner has a record": {records{binding("denied")}, owner, "", "GrantsMissing"},
		"alone, it stands for the type":     {records{binding("denied")}, nil, "denied", ""},
		"one that has served stays":         {records{binding("granted"), binding("denied", bindingFinalizer)}, nil, "denied", "Conflict"},
	} {
		chosen, others := chooseRecord(key, c.records, map[string]*plugin.Serving{"granted": binder("Thing"), "denied": binder("Other"), "owner": c.owner}, resolve)
		var reason string
		for _, problem := range others {
			reason += problem.Reason
		}
		if got := cmp.Or(chosen, &v1alpha1.ProviderType{}).Name; got != c.want || reason != c.reason {
			t.Errorf("%s: chose %q, and the other has reason %q", name, got, reason)
		}
	}
}

func TestTheBackupStandsInForALostStatus(t *testing.T) {
	plugins := []v1alpha1.PluginRecord{{Name: "p", Restricted: true}}
	record := &v1alpha1.ProviderType{ObjectMeta: metav1.ObjectMeta{UID: "old"}, Status: v1alpha1.ProviderTypeStatus{Kind: "Thing", Plugins: plugins}}
	setBackup(record)
	if wasRestored(record) {
		t.Error("it counts as restored before it is")
	}
	record.UID = "new"
	if !wasRestored(record) {
		t.Error("a restore with the status is not noticed")
	}
	record.Status = v1alpha1.ProviderTypeStatus{}
	if !slices.Equal(pluginsOf(record), plugins) {
		t.Errorf("its plugins are %v", pluginsOf(record))
	}
}
