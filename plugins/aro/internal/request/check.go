package request

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/aro/api/azure"
	"github.com/stagehost/stagehost/plugins/aro/api/controlplane"
	"github.com/stagehost/stagehost/plugins/aro/api/infrastructure"
	"github.com/stagehost/stagehost/sdk"
)

const (
	// OwnerTag says which object a resource is the work of. No other is changed or deleted.
	OwnerTag = "stagehost-aro-owner"
	maxTags  = 50

	subnetType   = "Microsoft.Network/virtualNetworks/subnets"
	identityType = "Microsoft.ManagedIdentity/userAssignedIdentities"
)

var oldestCluster, oldestPool = Version{4, 20}, Version{4, 20, 8}

// faults gathers all that is wrong with a spec, so that one edit can mend it.
type faults []abi.FieldError

func (f *faults) add(field, format string, args ...any) {
	*f = append(*f, abi.FieldError{Field: "spec." + field, Message: fmt.Sprintf(format, args...)})
}

func (f faults) Error() string {
	var texts []string
	for _, fault := range f {
		texts = append(texts, fault.Field+" "+fault.Message)
	}
	return strings.Join(texts, "; ")
}

// Unwrap has a refusal name each field.
func (f faults) Unwrap() (all []error) {
	for _, fault := range f {
		all = append(all, sdk.Invalid(fault.Field, "%s", fault.Message))
	}
	return all
}

func (f faults) err() error {
	if len(f) == 0 {
		return nil
	}
	return sdk.Stop("InvalidSpec", "%w", f)
}

// CheckCluster returns what the service would refuse of a cluster that has reached a version, or none.
func CheckCluster(spec controlplane.Spec, reached string) error {
	var f faults
	if version := ParseVersion(spec.Version); version == nil {
		f.add("version", "is %q, and must be such as %s", spec.Version, oldestCluster)
	} else {
		f.version(version.Minor(), oldestCluster, ParseVersion(reached).Minor())
	}
	if spec.ChannelGroup != "stable" && spec.ChannelGroup != "fast" {
		f.add("channelGroup", "is %s, and Azure takes only stable and fast", spec.ChannelGroup)
	}
	f.tags(spec.AdditionalTags)
	f.network(spec.Network)

	platform := spec.Platform
	if platform.SubnetRef == "" {
		f.id("platform.subnet", platform.Subnet, subnetType)
	}
	f.id("platform.vnetIntegrationSubnet", platform.VNetIntegrationSubnet, subnetType)
	f.id("platform.networkSecurityGroupId", platform.NetworkSecurityGroupID, "Microsoft.Network/networkSecurityGroups")
	if platform.ManagedResourceGroup != "" && strings.EqualFold(platform.ManagedResourceGroup, platform.ResourceGroup) {
		f.add("platform.managedResourceGroup", "is made by Azure, so it cannot be the cluster's own")
	}
	f.identities(platform.ManagedIdentities)
	if key := spec.EtcdEncryption; key.VaultName == "" || key.KeyName == "" || key.KeyVersion == "" {
		f.add("etcdEncryption", "needs vaultName, keyName and keyVersion, since Azure takes only a key of your own")
	}
	return f.err()
}

// maxSkew is how many minor versions a pool may be set behind its control plane.
const maxSkew = 2

// CheckSkew returns why a pool that has reached a version, or none, cannot be given another. It may go back.
func CheckSkew(wanted, reached, controlPlane string) error {
	var f faults
	pool, newest := ParseVersion(wanted), ParseVersion(controlPlane)
	if pool != nil && newest != nil && !slices.Equal(pool, ParseVersion(reached)) && pool[0] == newest[0] && newest[1]-pool[1] > maxSkew {
		f.add("version", "is %s, which is more than %d minor versions behind the control plane's %s", pool, maxSkew, newest)
	}
	return f.err()
}

// CheckPool returns what the service would refuse of a pool in any cluster.
func CheckPool(spec infrastructure.PoolSpec) error {
	var f faults
	if version := ParseVersion(spec.Version); len(version) != 3 {
		f.add("version", "is %q, and must be such as %s", spec.Version, oldestPool)
	} else {
		f.version(version, oldestPool, nil)
	}
	f.tags(spec.AdditionalTags)
	if spec.Platform.Subnet != "" {
		f.id("platform.subnet", spec.Platform.Subnet, subnetType)
	}
	return f.err()
}

func (f *faults) version(wanted, oldest, reached Version) {
	switch {
	case wanted.Before(reached):
		f.add("version", "is %s, and there is no way back from %s", wanted, reached)
	case wanted.Before(oldest):
		f.add("version", "is %s, and Azure takes none before %s", wanted, oldest)
	}
}

func (f *faults) tags(tags map[string]string) {
	if len(tags) >= maxTags {
		f.add("additionalTags", "has %d, and there is room for %d", len(tags), maxTags-1)
	}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		switch {
		case strings.EqualFold(name, OwnerTag):
			f.add("additionalTags", "has %s, which is the plugin's own", name)
		case strings.ContainsAny(name, `<>%&\?/`) || len(name) > 512 || len(tags[name]) > 256:
			f.add("additionalTags", `has %q; a name has at most 512 characters and none of <>%%&\?/, and a value at most 256`, name)
		}
	}
}

func (f *faults) network(network controlplane.Network) {
	fields, ranges := []string{"machineCIDR", "podCIDR", "serviceCIDR"}, make([]netip.Prefix, 3)
	for i, text := range []string{network.MachineCIDR, network.PodCIDR, network.ServiceCIDR} {
		if ranges[i], _ = netip.ParsePrefix(text); !ranges[i].Addr().Is4() || ranges[i] != ranges[i].Masked() {
			f.add("network."+fields[i], "is %q, and must be an IPv4 range such as 10.0.0.0/16", text)
			continue
		}
		for j := range i {
			if ranges[i].Overlaps(ranges[j]) {
				f.add("network."+fields[i], "%s overlaps %s %s", text, fields[j], ranges[j])
			}
		}
	}
	if pods := ranges[1]; int(network.HostPrefix) < pods.Bits() {
		f.add("network.hostPrefix", "gives one Node more than all of podCIDR %s", pods)
	}
}

func (f *faults) identities(identities controlplane.ManagedIdentities) {
	const parent = "platform.managedIdentities."
	if identities.CreateAROHCPManagedIdentities {
		f.add(parent+"createAROHCPManagedIdentities", "is not supported; create the identities and give their IDs")
		return
	}
	users := map[string]string{}
	check := func(field string, id azure.ID, exclusive bool) {
		f.id(parent+field, id, identityType)
		key := strings.ToLower(string(id))
		if user := users[key]; user != "" && id != "" {
			f.add(parent+field, "is also %s, which needs an identity of its own", user)
		} else if exclusive {
			users[key] = field
		}
	}
	check("serviceManagedIdentity", identities.ServiceManagedIdentity, true)
	for _, o := range controlPlaneOperators(identities.ControlPlaneOperators) {
		check("controlPlaneOperators."+o.field, o.id, true)
	}
	for _, o := range dataPlaneOperators(identities.DataPlaneOperators) {
		check("dataPlaneOperators."+o.field, o.id, false)
	}
}

func (f *faults) id(field string, id azure.ID, wantType string) {
	switch {
	case id == "":
		f.add(field, "is missing")
	case !strings.EqualFold(typeOf(id), wantType):
		f.add(field, "is not the ID of a %s, which begins /subscriptions/ID/resourceGroups/NAME/providers/", wantType)
	}
}

// typeOf returns "" for a text that is not the ID of a resource in a group.
func typeOf(id azure.ID) string {
	parts := strings.Split(string(id), "/")
	if len(parts) < 9 || len(parts)%2 == 0 || slices.Contains(parts[1:], "") ||
		!strings.EqualFold(parts[0]+parts[1]+" "+parts[3]+" "+parts[5], "subscriptions resourceGroups providers") {
		return ""
	}
	kind := parts[6]
	for i := 7; i < len(parts); i += 2 {
		kind += "/" + parts[i]
	}
	return kind
}
