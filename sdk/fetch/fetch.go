// Package fetch lets code that is written for net/http, such as a cloud's SDK, send its requests through the host, under
// the plugin's http grants. It adds net/http to the module; [sdk.Group.Fetch] does not.
package fetch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk"
)

// NewClient returns a client with [NewTransport].
func NewClient[P any](g *sdk.Group[P]) *http.Client { return &http.Client{Transport: NewTransport(g)} }

// NewTransport returns one for a phase. It does not stream: each body is read whole, and the plugin's other goroutines wait
// for the response. A context's deadline holds, but cancelling it does not end a request that has been sent.
func NewTransport[P any](g *sdk.Group[P]) http.RoundTripper { return transport(g.Fetch) }

type transport func(context.Context, abi.FetchRequest) (abi.FetchResult, error)

func (fetch transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	body, err := readBody(request)
	if err != nil {
		return nil, fmt.Errorf("reading the request's body: %w", err)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Redirects are for the http.Client to follow, or not.
	asked := abi.FetchRequest{Method: request.Method, URL: request.URL.String(), Headers: request.Header, Body: body, NoRedirects: true}
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline {
		asked.TimeoutMillis = max(time.Until(deadline).Milliseconds()+1, 1)
	}
	result, err := fetch(ctx, asked)
	if err != nil && hasDeadline && !time.Now().Before(deadline) {
		return nil, context.DeadlineExceeded
	}
	if err != nil {
		return nil, err
	}
	return responseOf(request, result), nil
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer func() { _ = request.Body.Close() }()
	return io.ReadAll(request.Body)
}

func responseOf(request *http.Request, result abi.FetchResult) *http.Response {
	response := &http.Response{
		Status:        fmt.Sprint(result.Status, " ", http.StatusText(result.Status)),
		StatusCode:    result.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{},
		Body:          io.NopCloser(bytes.NewReader(result.Body)),
		ContentLength: int64(len(result.Body)),
		Request:       request,
	}
	for name, values := range result.Headers {
		response.Header[http.CanonicalHeaderKey(name)] = values
	}
	if request.Method == http.MethodHead {
		response.ContentLength = -1
		_, _ = fmt.Sscan(response.Header.Get("Content-Length"), &response.ContentLength) // it stays unknown
	}
	return response
}
