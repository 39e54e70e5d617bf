package fakearm

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"path"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const provisioningState = "properties.provisioningState"

// resource is a cluster or a pool.
type resource struct {
	id   string
	body json.RawMessage
	// cluster is set for a pool.
	cluster  *resource
	running  *operation
	revoking bool
	// isCreated is set once the create has succeeded. A later PUT is an update, and cannot make up for one that failed.
	isCreated bool
}

func (r *resource) get(path string) gjson.Result { return gjson.GetBytes(r.body, path) }
func (r *resource) set(path string, value any)   { r.body, _ = sjson.SetBytes(r.body, path, value) }
func (r *resource) state() string                { return r.get(provisioningState).Str }

func (c *call) serveResource(id, clusterID, action string) {
	r, method := c.resources[strings.ToLower(id)], c.r.Method
	var cluster *resource
	if id != clusterID {
		cluster = c.resources[strings.ToLower(clusterID)]
	}
	switch {
	case r == nil && method == http.MethodDelete:
		c.w.WriteHeader(204)
	case r == nil && (method != http.MethodPut || action != ""):
		c.refuse(404, "ResourceNotFound", "The resource %s was not found.", path.Base(id))
	case method == http.MethodGet && action == "nodePools":
		c.listPools(r)
	case method == http.MethodGet && action == "":
		c.reply(200, r.body)
	case cluster != nil && (cluster.state() == "Provisioning" || cluster.state() == "Deleting"):
		c.refuse(409, "Conflict", "The cluster is in state %s.", cluster.state())
	case method == http.MethodDelete && action == "" && c.isLastPool(r):
		c.reply(400, map[string]failure{"error": {Code: "InvalidRequestContent", Target: "name", Message: "A cluster must keep one node pool."}})
	case method == http.MethodDelete && action == "" && r.state() != "Deleting":
		c.begin(r, "delete", "Deleting")
		c.w.WriteHeader(202)
	case r != nil && !isFinal(r.state()):
		c.refuse(409, "Conflict", "The resource is in state %s.", r.state())
	case method == http.MethodPost && cluster == nil && (action == "requestAdminCredential" || action == "revokeCredentials"):
		c.credentials(r, action == "revokeCredentials")
	case action == "" && (method == http.MethodPut || method == http.MethodPatch):
		c.write(id, r, cluster)
	default:
		c.refuse(405, "MethodNotAllowed", "The fake does not take this request.")
	}
}

// isLastPool does not count the others that are being deleted.
func (c *call) isLastPool(r *resource) bool {
	for _, other := range c.resources {
		if other != r && other.cluster == r.cluster && other.state() != "Deleting" {
			return false
		}
	}
	return r.cluster != nil && r.state() != "Deleting"
}

func (c *call) listPools(cluster *resource) {
	pools := []json.RawMessage{}
	for _, r := range c.resources {
		if r.cluster == cluster {
			pools = append(pools, r.body)
		}
	}
	c.reply(200, map[string][]json.RawMessage{"value": pools})
}

func (c *call) credentials(r *resource, revoke bool) {
	if r.revoking {
		c.w.Header().Set("Retry-After", "10")
		c.refuse(409, "Conflict", "The credentials are being revoked.")
		return
	}
	if r.revoking = revoke; revoke {
		c.begin(r, "revoke", "")
	} else {
		c.begin(r, "credential", "")
	}
	c.w.WriteHeader(202)
}

func (c *call) write(id string, old, cluster *resource) {
	next := &resource{id: id, body: c.body, cluster: cluster}
	if !gjson.ValidBytes(c.body) || !next.get("@this").IsObject() {
		c.refuse(400, "InvalidRequestContent", "The body is not a JSON object.")
		return
	}
	if c.r.Method == http.MethodPatch {
		base := old.body
		if next.get("tags").Exists() {
			base, _ = sjson.DeleteBytes(base, "tags") // they are replaced, not merged
		}
		next.body, _ = jsonpatch.MergePatch(base, c.body) // both are objects
	}
	next.complete(old)
	if faults := check(next, old); len(faults) > 0 {
		c.reply(400, map[string]failure{"error": {Code: "InvalidRequestContent", Message: "The resource is not valid.", Details: faults}})
		return
	}
	switch {
	case old == nil:
		c.resources[strings.ToLower(id)] = next
		c.begin(next, "create", "Accepted")
		c.reply(201, next.body)
	case c.r.Method == http.MethodPut:
		old.body = next.body
		c.begin(old, "update", "Updating")
		c.reply(200, old.body)
	default:
		old.body = next.body
		c.begin(old, "update", "Updating")
		c.w.WriteHeader(202)
	}
}

// complete fills in the defaults and what only the service sets.
func (r *resource) complete(old *resource) {
	kind := "Microsoft.RedHatOpenShift/hcpOpenShiftClusters"
	defaults := map[string]any{
		"network.networkType": "OVNKubernetes", "network.podCidr": "10.128.0.0/14", "network.serviceCidr": "172.30.0.0/16", "network.machineCidr": "10.0.0.0/16",
		"network.hostPrefix": 23, "api.visibility": "Public", "platform.outboundType": "LoadBalancer",
	}
	prefix := cmp.Or(r.get("properties.dns.baseDomainPrefix").Str, "p"+strings.ToLower(rand.Text()[:7]))
	chosen := map[string]string{
		"api.url": "https://api." + prefix + ".aro.invalid:443", "console.url": "https://console." + prefix + ".aro.invalid",
		"platform.issuerUrl": "https://issuer.aro.invalid", "dns.baseDomain": "aro.invalid",
		"dns.baseDomainPrefix": prefix, "platform.managedResourceGroup": "managed-" + path.Base(r.id),
	}
	if r.cluster != nil {
		kind, chosen = kind+"/nodePools", nil
		defaults = map[string]any{
			"autoRepair": true, "platform.subnetId": r.cluster.get("properties.platform.subnetId").Str, "platform.enableEncryptionAtHost": false,
			"platform.osDisk.sizeGiB": 64, "platform.osDisk.diskStorageAccountType": "Premium_LRS", "platform.osDisk.diskType": "Managed",
		}
	}
	defaults["version.channelGroup"] = "stable"
	for field, value := range chosen {
		if defaults[field] = value; old != nil {
			defaults[field] = old.get("properties." + field).Str
		}
	}
	for field, value := range defaults {
		if !r.get("properties." + field).Exists() {
			r.set("properties."+field, value)
		}
	}
	r.set("id", r.id)
	r.set("name", path.Base(r.id))
	r.set("type", kind)
}
