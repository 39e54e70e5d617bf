package fakearm

import (
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// checker is as strict as the service, which is stricter than its API's spec.
type checker struct {
	*resource
	faults []failure
}

func (c *checker) demand(holds bool, target, format string, args ...any) {
	if !holds {
		c.faults = append(c.faults, failure{Code: "InvalidRequestContent", Target: target, Message: fmt.Sprintf(format, args...)})
	}
}

func (c *checker) require(prefix string, fields ...string) {
	for _, field := range fields {
		c.demand(c.get(prefix+field).String() != "", prefix+field, "It is required.")
	}
}

func (c *checker) oneOf(field string, values ...string) {
	c.demand(slices.Contains(values, c.get(field).Str), field, "It must be one of %s.", strings.Join(values, ", "))
}

var (
	namePattern  = regexp.MustCompile(`^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$`)
	clusterFixed = []string{
		"dns", "network", "api.visibility", "etcd", "platform.subnetId", "platform.vnetIntegrationSubnetId",
		"platform.networkSecurityGroupId", "platform.managedResourceGroup", "platform.outboundType",
	}
)

const version = "properties.version.id"

func check(r, old *resource) []failure {
	c := &checker{resource: r}
	fixed, longestName := clusterFixed, 54
	if r.cluster != nil {
		fixed, longestName = []string{"platform", "autoRepair"}, 15
		c.checkPool()
	} else {
		c.checkCluster()
	}
	name := c.get("name").Str
	c.demand(namePattern.MatchString(name) && len(name) <= longestName, "name", "It is not a valid name.")
	c.require("", "location")
	c.oneOf("properties.version.channelGroup", "stable", "fast")
	if old != nil {
		for _, field := range fixed {
			field = "properties." + field
			c.demand(reflect.DeepEqual(c.get(field).Value(), old.get(field).Value()), field, "It cannot change.")
		}
		c.demand(c.get("location").Str == old.get("location").Str, "location", "It cannot change.")
		goesBack := semver.Compare("v"+c.get(version).Str, "v"+old.get(version).Str) < 0
		c.demand(!goesBack || r.cluster != nil || old.state() == "Failed", version, "It cannot go back.")
	}
	if r.cluster != nil && (old == nil || c.get(version).Str != old.get(version).Str) {
		c.demand(minorOf(r.cluster)-minorOf(r) <= 2, version, "It cannot be more than two minor versions behind the cluster's.")
	}
	return c.faults
}

func minorOf(r *resource) (minor int) {
	_, _ = fmt.Sscanf(r.get(version).Str, "4.%d", &minor) // another check refuses what is not offered
	return minor
}

func (c *checker) checkCluster() {
	id := c.get(version).Str
	c.demand(slices.ContainsFunc(offered, func(v string) bool { return semver.MajorMinor("v"+v) == "v"+id }), version, "It must be an X.Y that is offered.")
	c.require("properties.platform.", "subnetId", "vnetIntegrationSubnetId", "networkSecurityGroupId")
	c.oneOf("properties.platform.outboundType", "LoadBalancer")
	c.oneOf("properties.api.visibility", "Public", "Private")
	const encryption = "properties.etcd.dataEncryption."
	c.oneOf(encryption+"keyManagementMode", "CustomerManaged")
	c.oneOf(encryption+"customerManaged.kms.visibility", "Public", "Private")
	c.require(encryption+"customerManaged.kms.", "vaultName", "activeKey.name", "activeKey.version")

	var ranges []netip.Prefix
	for _, field := range []string{"podCidr", "serviceCidr", "machineCidr"} {
		prefix, err := netip.ParsePrefix(c.get("properties.network." + field).Str)
		c.demand(err == nil && !slices.ContainsFunc(ranges, prefix.Overlaps), "properties.network."+field, "It must be a range that overlaps no other.")
		ranges = append(ranges, prefix)
	}

	const operators = "properties.platform.operatorsAuthentication.userAssignedIdentities."
	c.require(operators, "serviceManagedIdentity", "controlPlaneOperators", "dataPlaneOperators")
	used := []string{strings.ToLower(c.get(operators + "serviceManagedIdentity").Str)}
	for _, id := range c.get(operators + "controlPlaneOperators").Map() {
		used = append(used, strings.ToLower(id.Str))
	}
	var assigned []string
	for id := range c.get("identity.userAssignedIdentities").Map() {
		assigned = append(assigned, strings.ToLower(id))
	}
	slices.Sort(used)
	slices.Sort(assigned)
	c.demand(slices.Equal(used, assigned), "identity.userAssignedIdentities", "It must hold each control-plane and service identity once, and no other.")
	for _, id := range c.get(operators + "dataPlaneOperators").Map() {
		c.demand(!slices.Contains(assigned, strings.ToLower(id.Str)), operators+"dataPlaneOperators", "A data-plane identity may not be assigned to the cluster.")
	}
}

func (c *checker) checkPool() {
	id := c.get(version).Str
	c.demand(slices.Contains(offered, id), version, "It must be an X.Y.Z that is offered.")
	c.demand(semver.Compare(semver.MajorMinor("v"+id), "v"+c.cluster.get(version).Str) <= 0, version, "It cannot be newer than the cluster's.")
	c.require("properties.platform.", "vmSize")
	c.demand(c.get("properties.platform.osDisk.sizeGiB").Int() >= 64, "properties.platform.osDisk.sizeGiB", "It must be at least 64.")
	scaling := c.get("properties.autoScaling")
	c.demand(!scaling.Exists() || !c.get("properties.replicas").Exists(), "properties.replicas", "It cannot be set along with autoScaling.")
	c.demand(scaling.Get("min").Int() <= scaling.Get("max").Int(), "properties.autoScaling", "Its min is above its max.")
}
