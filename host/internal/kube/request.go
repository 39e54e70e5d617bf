package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Request is one that an imported operator has made. It goes to the API server as it is.
type Request struct {
	Method string
	// Ref has no name for a collection. Its resource needs only the group, the version and the plural.
	Ref         Ref
	Subresource string
	// Path is set, in place of Ref, for discovery.
	Path                string
	Query               url.Values
	Accept, ContentType string
	Body                []byte
}

// Send returns the answer, unless that is an error or has more than so many bytes.
func (c Client) Send(ctx context.Context, sent Request, most int64) ([]byte, error) {
	request := c.request(sent.Method, sent.Ref.Resource, sent.Ref.Key)
	if sent.Path != "" {
		request = c.connection.rest.Get().AbsPath(sent.Path)
	}
	if sent.Subresource != "" {
		request.SubResource(sent.Subresource)
	}
	for name, values := range sent.Query {
		for _, value := range values {
			request.Param(name, value)
		}
	}
	if sent.Accept != "" {
		request.SetHeader("Accept", sent.Accept)
	}
	body := sent.Body
	if c.dryRun && sent.Method != http.MethodGet {
		request.Param("dryRun", metav1.DryRunAll)
		if sent.Method == http.MethodDelete && len(body) > 0 { // the server goes by the options in it alone
			var options metav1.DeleteOptions
			if err := json.Unmarshal(body, &options); err != nil {
				return nil, err
			}
			options.DryRun = []string{metav1.DryRunAll}
			body, _ = json.Marshal(options) // an API type
		}
	}
	if len(body) > 0 {
		request.SetHeader("Content-Type", sent.ContentType).Body(body)
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Close() }()
	data, err := io.ReadAll(io.LimitReader(answer, most+1))
	if int64(len(data)) > most {
		return nil, Errorf(metav1.StatusReasonRequestEntityTooLarge, "the API server's answer would not fit in the plugin's memory; narrow the request, or raise spec.limits.memory")
	}
	return data, err
}

// IsDryRun reports whether the request itself asks for one. For a delete the API server reads the body, if there is one.
func (r Request) IsDryRun() bool {
	if r.Method == http.MethodDelete && len(r.Body) > 0 {
		return gjson.GetBytes(r.Body, "dryRun.0").Exists()
	}
	return r.Query.Has("dryRun")
}

// Deletes is true of an eviction too.
func (r Request) Deletes() bool { return r.Method == http.MethodDelete || r.Subresource == "eviction" }

// DeletedRef is what a delete is compared by. A collection has its selectors in place of a name, since a delete with others
// takes other objects.
func (r Request) DeletedRef() Ref {
	ref := r.Ref
	if ref.Key.Name == "" {
		ref.Key.Name = fmt.Sprintf("(all that match labels %q and fields %q)", r.Query["labelSelector"], r.Query["fieldSelector"])
	}
	return ref
}
