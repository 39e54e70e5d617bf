package guest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// apiServer is the host of the operator's own cluster in every config that it can find. No other leads there, so a client for
// another cluster cannot write to this one by mistake.
const apiServer = "kubernetes.stagehost.invalid"

// errOtherUser keeps a request from being made with the operator's own rights, which may be wider than that user's.
var errOtherUser = errors.New("an imported operator cannot impersonate, or use another user's credentials")

func checkCluster(config *rest.Config) error {
	if config.Host != "http://"+apiServer {
		return fmt.Errorf("an imported operator can have a client only for its own cluster, and not for %s", config.Host)
	}
	return nil
}

var statusCodes = map[string]int32{
	abi.ReasonForbidden:   http.StatusForbidden,
	abi.ReasonBadRequest:  http.StatusBadRequest,
	abi.ReasonConflict:    http.StatusConflict,
	abi.ReasonNotFound:    http.StatusNotFound,
	abi.ReasonNoKindMatch: http.StatusServiceUnavailable, // a 404 would say that the object is gone
}

// asStatusError gives a refusal of the host's the form that the API server's have.
func asStatusError(err error) error {
	var refusal *abi.Error
	if !errors.As(err, &refusal) {
		return err
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Reason:   metav1.StatusReason(refusal.Reason),
		Message:  refusal.Message,
		Code:     cmp.Or(statusCodes[refusal.Reason], http.StatusServiceUnavailable),
	}}
}

// RoundTrip stands in for that of every http.Transport.
func (o *Operator) RoundTrip(transport *http.Transport, request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		defer func() { _ = request.Body.Close() }()
		var err error
		body, err = io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case o.isWarming:
		return respond(request, http.StatusOK, jsonHeader(), body), nil
	case !o.isServing:
		o.find(wire.FindingStartUp, "%s %s%s gets no answer", request.Method, strings.TrimPrefix(request.URL.Host, apiServer), request.URL.Path)
		return nil, errors.New("an imported operator has no cluster and no network while it starts")
	case request.URL.Host == apiServer && hasCertificate(transport):
		return nil, errOtherUser
	case request.URL.Host == apiServer:
		return o.askAPIServer(request, body)
	}
	return o.fetch(transport, request, body)
}

func (o *Operator) askAPIServer(request *http.Request, body []byte) (*http.Response, error) {
	for name := range request.Header {
		if strings.HasPrefix(name, "Impersonate-") || name == "Authorization" {
			return nil, errOtherUser
		}
	}
	sent := wire.Request{
		Method:      request.Method,
		Path:        request.URL.Path,
		Query:       request.URL.RawQuery,
		Accept:      request.Header.Get("Accept"),
		ContentType: request.Header.Get("Content-Type"),
	}
	sent.FieldManager, _, _ = strings.Cut(request.UserAgent(), "/") // as the API server defaults it
	if sent.ContentType == string(types.ApplyYAMLPatchType) {
		sent.Text, body = string(body), nil
	}
	name := wire.ImportWrite
	if request.Method == http.MethodGet || wire.IsReview(request.URL.Path) {
		name = wire.ImportGet
	}
	response, err := o.send(name, sent, body)
	if refusal := (*apierrors.StatusError)(nil); errors.As(err, &refusal) {
		response.Status = int(refusal.ErrStatus.Code)
		response.Body, err = json.Marshal(refusal.ErrStatus)
	}
	if err != nil {
		return nil, err
	}
	return respond(request, response.Status, jsonHeader(), response.Body), nil
}

// send leaves it to the host to check that the body is JSON.
func (o *Operator) send(name string, request wire.Request, body []byte) (response wire.Response, _ error) {
	data, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	if len(body) > 0 {
		data = slices.Concat(data[:len(data)-1], []byte(`,"body":`), body, []byte("}"))
	}
	data = o.platform.Call(name, data)
	for _, status := range []int{http.StatusOK, http.StatusCreated} {
		if answer, isPlain := between(data, `{"result":{"status":`+strconv.Itoa(status)+`,"body":`, "}}"); isPlain {
			return wire.Response{Status: status, Body: answer}, nil
		}
	}
	err = decodeResponse(data, &response)
	return response, asStatusError(err)
}

func (o *Operator) fetch(transport *http.Transport, request *http.Request, body []byte) (*http.Response, error) {
	if tls := transport.TLSClientConfig; tls != nil && tls.RootCAs != nil || hasCertificate(transport) {
		return nil, fmt.Errorf("an imported operator cannot reach %s with certificates of its own, since the host does the TLS", request.URL.Host)
	}
	sent := abi.FetchRequest{Method: request.Method, URL: request.URL.String(), Headers: request.Header, Body: body, NoRedirects: true}
	var result abi.FetchResult
	if err := o.call(abi.ImportHTTPFetch, sent, &result); err != nil {
		return nil, err
	}
	return respond(request, result.Status, result.Headers, result.Body), nil
}

func hasCertificate(transport *http.Transport) bool {
	tls := transport.TLSClientConfig
	return tls != nil && (tls.GetClientCertificate != nil || len(tls.Certificates) > 0)
}

func jsonHeader() http.Header { return http.Header{"Content-Type": {"application/json"}} }

func respond(request *http.Request, status int, header http.Header, body []byte) *http.Response {
	return &http.Response{
		Request:       request,
		StatusCode:    status,
		Status:        fmt.Sprint(status, " ", http.StatusText(status)),
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
	}
}
