package fakearm

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

// operation is a long-running one.
type operation struct {
	id, client, request string
	action              string
	resource            *resource
	began               time.Time
	doomed              bool
	// status is Succeeded, Failed or Canceled once it has ended.
	status  string
	failure *failure
	result  any
}

// begin sets the headers of the answer.
func (c *call) begin(r *resource, action, state string) {
	o := &operation{
		id: strings.ToLower(rand.Text()), client: c.client, request: c.r.Method + " " + c.r.URL.Path, action: action, resource: r, began: time.Now(),
		doomed: c.current != Fault{} && c.current.PollAt == "", status: "Accepted",
	}
	if state != "" {
		if r.running != nil {
			r.running.status, r.running.failure = "Canceled", &failure{Code: "Canceled", Message: "Another operation took this one's place."}
		}
		r.running = o
		r.set(provisioningState, state)
	}
	c.operations[o.id] = o
	c.counts.Operations[action+" "+r.get("name").Str]++
	address := func(kind string) string {
		return fmt.Sprintf("%s/subscriptions/%s%s/locations/%s/%s/%s?api-version=%s",
			cmp.Or(c.current.PollAt, c.origin()), strings.Split(r.id, "/")[2], provider, r.get("location").Str, kind, o.id, apiVersion)
	}
	c.w.Header().Set("Azure-AsyncOperation", address("hcpOperationStatuses"))
	if c.r.Method != http.MethodPut {
		c.w.Header().Set("Location", address("hcpOperationResults"))
	}
}

// advance ends the operations that are due. No clock runs between requests.
func (s *Server) advance() {
	for _, o := range s.operations {
		if isFinal(o.status) {
			continue
		}
		if o.action == "create" {
			o.status = "Provisioning"
			o.resource.set(provisioningState, o.status)
		}
		if s.paused || time.Since(o.began) < s.options.OperationTime {
			continue
		}
		if o.status = "Succeeded"; o.doomed {
			o.status, o.failure = "Failed", &failure{Code: "QuotaExceeded", Message: "A failure was injected."}
		} else if err := s.finish(o); err != nil {
			o.status, o.failure = "Failed", &failure{Code: "InternalServerError", Message: err.Error()}
		}
		if r := o.resource; r.running == o {
			r.running = nil
			r.set(provisioningState, o.status)
		}
	}
}

func (s *Server) finish(o *operation) (err error) {
	r := o.resource
	r.isCreated = r.isCreated || o.action == "create"
	switch {
	case o.action == "update" && !r.isCreated:
		return errors.New("there is nothing to update, since the create did not succeed")
	case o.action == "delete":
		return s.drop(r)
	case o.action == "credential":
		o.result, err = s.credential(r)
	case o.action == "revoke":
		r.revoking = false
	case r.cluster != nil:
		return s.scale(r, max(r.get("properties.replicas").Int(), r.get("properties.autoScaling.min").Int()))
	}
	return err
}

func (s *Server) scale(pool *resource, nodes int64) error {
	if s.options.Scale == nil {
		return nil
	}
	return s.options.Scale(pool.cluster.get("properties.dns.baseDomainPrefix").Str+"-"+pool.get("name").Str, int(nodes))
}

func (s *Server) drop(r *resource) error {
	for _, other := range s.resources {
		if other.cluster == r {
			if err := s.drop(other); err != nil {
				return err
			}
		}
	}
	if r.running != nil && r.running.action != "delete" {
		r.running.status = "Canceled"
	}
	if delete(s.resources, strings.ToLower(r.id)); r.cluster == nil {
		return nil
	}
	return s.scale(r, 0)
}

func (s *Server) credential(r *resource) (_ map[string]string, err error) {
	kubeconfig := fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "admin", "clusters": [{"name": "c", "cluster": {"server": %q}}],
 "users": [{"name": "admin", "user": {"token": %q}}], "contexts": [{"name": "admin", "context": {"cluster": "c", "user": "admin"}}]}`, r.get("properties.api.url").Str, rand.Text())
	if s.options.Kubeconfig != nil {
		kubeconfig, err = s.options.Kubeconfig()
	}
	return map[string]string{"kubeconfig": string(kubeconfig), "expirationTimestamp": time.Now().Add(s.options.CredentialLife).UTC().Format(time.RFC3339)}, err
}

func isFinal(state string) bool {
	return state == "Succeeded" || state == "Failed" || state == "Canceled"
}

func (c *call) poll(kind, id string) {
	o := c.operations[id]
	switch {
	case o == nil || o.client != c.client:
		c.refuse(404, "NotFound", "The operation was not found.")
	case kind == "hcpOperationStatuses":
		c.reply(200, struct {
			ID        string    `json:"id"`
			Name      string    `json:"name"`
			Status    string    `json:"status"`
			StartTime time.Time `json:"startTime"`
			Error     *failure  `json:"error,omitempty"`
		}{c.r.URL.Path, id, o.status, o.began, o.failure})
	case !isFinal(o.status):
		c.w.Header().Set("Location", c.origin()+c.r.URL.RequestURI())
		c.w.WriteHeader(202)
	case o.status != "Succeeded":
		c.refuse(500, "InternalServerError", "The operation did not succeed.")
	case o.result != nil:
		c.resultOf = o.request
		c.reply(200, o.result)
	case o.action == "delete" || o.action == "revoke":
		c.w.WriteHeader(204)
	default:
		c.resultOf = o.request
		c.reply(200, o.resource.body)
	}
}

// offered are the versions of each channel group.
var offered = []string{"4.20.8", "4.20.12", "4.21.2", "4.22.0"}

// listVersions gives one channel group on each page.
func (c *call) listVersions() {
	type properties struct {
		ChannelGroup string `json:"channelGroup"`
		Enabled      bool   `json:"enabled"`
		EndOfLife    string `json:"endOfLifeTimestamp"`
	}
	type version struct {
		ID         string     `json:"id"`
		Name       string     `json:"name"`
		Properties properties `json:"properties"`
	}
	var page struct {
		Value    []version `json:"value"`
		NextLink string    `json:"nextLink,omitempty"`
	}
	group := cmp.Or(c.r.URL.Query().Get("$skipToken"), "fast")
	if group == "fast" {
		page.NextLink = c.origin() + c.r.URL.RequestURI() + "&$skipToken=stable"
	}
	for _, name := range offered {
		if group != "stable" {
			name += "-" + group
		}
		page.Value = append(page.Value, version{path.Join(c.r.URL.Path, name), name, properties{group, true, "2099-01-01T00:00:00Z"}})
	}
	c.reply(200, page)
}
