package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
)

// stream reads a reply one JSON value at a time, so that it never holds a whole list.
type stream struct {
	body io.ReadCloser
	json *jsontext.Decoder
}

func newStream(body io.ReadCloser) stream {
	return stream{body: body, json: jsontext.NewDecoder(body, lenient)}
}

// next returns a value that lasts until the next is read.
func (s stream) next() (gjson.Result, error) {
	value, err := s.json.ReadValue()
	if limited, isLimited := s.body.(*limitedReply); isLimited {
		limited.release()
	}
	return view(value), err
}

// within calls read for as long as the object or array that comes next has more in it. A null has nothing.
func (s stream) within(begin, end jsontext.Kind, read func() error) error {
	token, err := s.json.ReadToken()
	if err != nil || token.Kind() == jsontext.KindNull {
		return err
	}
	if token.Kind() != begin {
		return fmt.Errorf("the API server sent a list with %s in place of %s", token.Kind(), begin)
	}
	for s.json.PeekKind() != end {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = s.json.ReadToken()
	return err
}

// list visits the items of a list, and returns its metadata.
func (s stream) list(visit func(gjson.Result) error) (metadata metav1.ListMeta, _ error) {
	readItem := func() error {
		item, err := s.next()
		if err != nil {
			return err
		}
		return visit(item)
	}
	err := s.within('{', '}', func() error {
		key, err := s.next()
		if err != nil {
			return err
		}
		if key.Str == "items" {
			return s.within('[', ']', readItem)
		}
		isMetadata := key.Str == "metadata"
		value, err := s.next()
		if isMetadata {
			metadata.ResourceVersion = strings.Clone(value.Get("resourceVersion").Str)
			metadata.Continue = strings.Clone(value.Get("continue").Str)
		}
		return err
	})
	if err == nil {
		_, _ = s.json.ReadToken() // up to the end, so that the connection is used again
	}
	return metadata, err
}

// EventStream decodes a watch into Objects, which costs a fraction of decoding to unstructured.
type EventStream struct {
	of       Collection
	stream   stream
	isClosed atomic.Bool
}

// Close ends the watch.
func (s *EventStream) Close() {
	s.isClosed.Store(true)
	_ = s.stream.body.Close()
}

// Decode returns the next event. It holds an [Object], or for an error a status. An orderly end is [io.EOF].
func (s *EventStream) Decode() (apiwatch.EventType, runtime.Object, error) {
	event, err := s.stream.next()
	if errors.Is(err, context.Canceled) || s.isClosed.Load() {
		err = io.EOF
	}
	if err != nil {
		return "", nil, err
	}
	eventType := apiwatch.EventType(strings.Clone(event.Get("type").Str))
	content := event.Get("object")
	if eventType == apiwatch.Error {
		status := &metav1.Status{}
		return eventType, status, json.Unmarshal([]byte(content.Raw), status)
	}
	object, err := s.of.parse(content)
	if err != nil {
		return "", nil, err
	}
	return eventType, object, nil
}
