package sdk

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// State lives for one pass. It is how phases hand work on, and so where extensions hook in. A key is the plugin's
// own, or "plugin/key" for another's, which needs a grant. Large values move fastest as a string, a
// [json.RawMessage] or a slice of raw messages.
type State struct{ host bridge.Host }

// Get decodes a key's value, and reports whether it has one.
func (s State) Get(key string, into any) (found bool, err error) {
	return getKey(s.host, stateGetImport, key, into)
}

// Set stores a value as JSON. Nil removes the key.
func (s State) Set(key string, value any) error {
	return setKey(s.host, stateSetImport, keyRequest{Key: key}, value)
}

// Cache outlives a pass, but may forget at any time. It is private to the plugin and the object's namespace.
type Cache struct{ host bridge.Host }

// Get decodes a key's value, and reports whether it has one.
func (c Cache) Get(key string, into any) (found bool, err error) {
	return getKey(c.host, cacheGetImport, key, into)
}

// Set stores a value as JSON for at most ttl, or with a ttl of zero until there is no room. Nil removes the key.
func (c Cache) Set(key string, value any, ttl time.Duration) error {
	if ttl < 0 {
		value, ttl = nil, 0
	}
	return setKey(c.host, cacheSetImport, keyRequest{key, (ttl + time.Millisecond - 1).Milliseconds()}, value)
}

type keyRequest struct {
	Key       string `json:"key"`
	TTLMillis int64  `json:"ttlMillis,omitempty"`
}

func setKey(host bridge.Host, to hostImport, request keyRequest, value any) error {
	encoded, _ := json.Marshal(request) // a plain struct
	encoded, err := appendJSON(append(encoded[:len(encoded)-1], `,"value":`...), value)
	if err != nil {
		return fmt.Errorf("encoding the value of %s: %w", request.Key, err)
	}
	_, err = askJSON(host, to, append(encoded, '}'))
	return err
}

func getKey(host bridge.Host, to hostImport, key string, into any) (bool, error) {
	value, err := ask(host, to, keyRequest{Key: key})
	if err != nil || value.Type == gjson.Null {
		return false, err
	}
	return true, decode(value, into)
}
