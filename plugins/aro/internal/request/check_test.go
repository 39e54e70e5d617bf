package request

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/plugins/aro/api/controlplane"
	"github.com/stagehost/stagehost/plugins/aro/api/infrastructure"
)

func sampleSpec(t *testing.T) controlplane.Spec {
	t.Helper()
	text, err := os.ReadFile("../../sample.yaml")
	if err != nil {
		t.Fatal(err)
	}
	cp := controlplane.AROControlPlane{Spec: controlplane.Spec{
		ChannelGroup: "stable", Network: controlplane.Network{MachineCIDR: "10.0.0.0/16", PodCIDR: "10.128.0.0/14", ServiceCIDR: "172.30.0.0/16", HostPrefix: 23},
	}}
	for document := range strings.SplitSeq(string(text), "---\n") {
		if strings.Contains(document, "\nkind: AROControlPlane") {
			if err := yaml.Unmarshal([]byte(document), &cp); err != nil {
				t.Fatal(err)
			}
		}
	}
	return cp.Spec
}

func TestCheckCluster(t *testing.T) {
	for _, c := range []struct{ change, reached, want string }{
		{`{}`, "", "<nil>"},
		{`version: 4.20.3`, "4.20", "<nil>"},
		{`version: "4.100"`, "4.21", "<nil>"},
		{`version: "4.9"`, "", "none before 4.20"},
		{`version: "4.20"`, "4.21", "no way back from 4.21"},
		{`version: latest`, "", `spec.version is "latest"`},
		{`channelGroup: candidate`, "", "only stable and fast"},
		{`network: {serviceCIDR: 10.130.0.0/16}`, "", "serviceCIDR 10.130.0.0/16 overlaps podCIDR"},
		{`network: {podCIDR: 10.128.0.1/14}`, "", "must be an IPv4 range"},
		{`network: {machineCIDR: "fd00::/64"}`, "", "must be an IPv4 range"},
		{`network: {hostPrefix: 8}`, "", "hostPrefix"},
		{`additionalTags: {a/b: c}`, "", `has "a/b"`},
		{`additionalTags: {Stagehost-ARO-Owner: c}`, "", "the plugin's own"},
		{`etcdEncryption: {keyName: ""}`, "", "only a key of your own"},
		{`platform: {subnet: nodes}`, "", "subnet is not the ID of"},
		{`platform: {subnet: /subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v}`, "", "subnet is not the ID of"},
		{`platform: {subnet: /subscriptions/s/resourcegroups/g/providers/microsoft.network/virtualnetworks/v/subnets/s}`, "", "<nil>"},
		{`platform: {vnetIntegrationSubnet: ""}`, "", "vnetIntegrationSubnet is missing"},
		{`platform: {managedResourceGroup: DEMO}`, "", "cannot be the cluster's own"},
		{`platform: {managedIdentities: {createAROHCPManagedIdentities: true}}`, "", "is not supported"},
		{`platform: {managedIdentities: {dataPlaneOperators: {diskCsiDriverManagedIdentities: ` +
			`/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/demo/providers/Microsoft.ManagedIdentity/userAssignedIdentities/CP-KMS}}}`, "", "is also controlPlaneOperators.kms"},
	} {
		spec := sampleSpec(t)
		if err := yaml.UnmarshalStrict([]byte(c.change), &spec); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(CheckCluster(spec, c.reached)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.change, got, c.want)
		}
	}
}

func TestCheckPool(t *testing.T) {
	for version, want := range map[string]string{"4.20.8": "<nil>", "4.20.7": "none before 4.20.8", "4.21": "must be such as"} {
		if got := fmt.Sprint(CheckPool(infrastructure.PoolSpec{Version: version})); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}

func TestCheckSkew(t *testing.T) {
	for _, c := range []struct{ wanted, reached, controlPlane, want string }{
		{"4.20.9", "4.20.12", "4.20", "<nil>"},
		{"4.20.8", "4.22.0", "4.22", "<nil>"},
		{"4.20.8", "4.21.2", "4.23", "more than 2 minor versions behind the control plane's 4.23"},
		{"4.20.8", "", "4.23", "more than 2 minor versions behind"},
		{"4.20.8", "4.20.8", "4.23", "<nil>"},
	} {
		if got := fmt.Sprint(CheckSkew(c.wanted, c.reached, c.controlPlane)); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
