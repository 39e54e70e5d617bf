package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stagehost/stagehost/host/internal/budget"
)

// A list that is cut short must never pass for a shorter one, since what it lacks would count as deleted.
func FuzzList(f *testing.F) {
	f.Add([]byte(`{"kind":"List","metadata":{"resourceVersion":"7","continue":"x"},"items":[{"metadata":{"name":"a"}},{"metadata":{}}]}`))
	f.Add([]byte(`{"items":null,"metadata":{}}`))
	f.Add([]byte(`{"items":[{"metadata":{"name":"a"}}`))
	f.Add([]byte(`{"items":[{"metadata":{"name":"a"}}]`))
	f.Add([]byte(`{"items":{}}`))
	f.Add([]byte(``))
	f.Fuzz(func(t *testing.T, data []byte) {
		var items []string
		_, err := newStream(io.NopCloser(iotest.OneByteReader(bytes.NewReader(data)))).list(func(item gjson.Result) error {
			items = append(items, strings.Clone(item.Raw))
			if o, err := parseObject(Secrets, item, nil); err == nil && o.Body != nil && !json.Valid(o.Body) {
				t.Errorf("%s gives the body %s", item.Raw, o.Body)
			}
			return nil
		})
		if err != nil {
			return
		}
		var whole json.RawMessage
		if err := json.NewDecoder(bytes.NewReader(data)).Decode(&whole); err != nil {
			t.Fatalf("%q is read as a list, though: %v", data, err)
		}
		var want int
		gjson.ParseBytes(whole).ForEach(func(key, value gjson.Result) bool {
			if key.Str == "items" {
				want += len(value.Array())
			}
			return true
		})
		if len(items) != want {
			t.Errorf("%q gives %q", data, items)
		}
	})
}

func TestWhatAWorkloadClusterSendsIsBounded(t *testing.T) {
	item := fmt.Sprintf(`{"metadata":{"name":"a"},"data":"%s"}`, strings.Repeat("x", 1<<20))
	endless := func(status int, begin, again string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, err := io.WriteString(w, begin)
			for i := 0; err == nil && i < 200; i++ {
				_, err = io.WriteString(w, again)
			}
		}
	}
	get := func(c Client) error {
		_, err := c.Get(t.Context(), Ref{Resource: Secrets, Key: types.NamespacedName{Name: "a"}})
		return err
	}
	list := func(c Client) error {
		_, err := c.List(t.Context(), Collection{Resource: Secrets})
		return err
	}
	watch := func(c Client) error {
		stream, err := c.Watch(t.Context(), Collection{Resource: Secrets}, metav1.ListOptions{})
		if err != nil {
			return err
		}
		defer stream.Close()
		_, _, err = stream.Decode()
		return err
	}
	text := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		server http.HandlerFunc
		ask    func(Client) error
		budget int64
		want   string
	}{
		"an object":        {endless(200, `{"a":"`, text), get, 1 << 30, "over 16 MiB"},
		"an error":         {endless(500, `{"a":"`, text), get, 1 << 30, "over 16 MiB"},
		"an item":          {endless(200, `{"items":[{"a":"`, text), list, 1 << 30, "over 16 MiB"},
		"an event":         {endless(200, `{"type":"`, text), watch, 1 << 30, "over 16 MiB"},
		"items":            {endless(200, `{"items":[`, item+","), list, 1 << 30, "over 128 MiB"},
		"pages":            {endless(200, `{"metadata":{"continue":"x"},"items":[`+item+`]}`, ""), list, 1 << 30, "over 128 MiB"},
		"beyond the share": {endless(200, `{"a":"`, text), get, 16 << 20, "--cache-budget"},
	} {
		server, memory := httptest.NewServer(c.server), budget.New(c.budget)
		connection, err := Connect(&rest.Config{Host: server.URL, QPS: -1}, "workload", memory)
		if err != nil {
			t.Fatal(err)
		}
		err = c.ask(connection.As(Host))
		if apierrors.ReasonForError(err) != ReasonOverBudget || !strings.Contains(err.Error(), c.want) || memory.Used() != 0 {
			t.Errorf("%s: %.200v, and %d bytes are still held", name, err, memory.Used())
		}
		server.Close()
	}
}
