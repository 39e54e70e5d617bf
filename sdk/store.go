package sdk

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// State lives for one pass. It is how phases hand work on, and so where extensions hook in. A key is the plugin's
// own, or "plugin/key" for another's, which needs a grant.
type State struct{ host bridge.Host }

// Get decodes a key's value, and reports whether it has one.
func (s State) Get(key string, into any) (found bool, err error) {
	return getKey(s.host, abi.ImportStateGet, key, into)
}

// Set stores a value as JSON. Nil removes the key.
func (s State) Set(key string, value any) error {
	return invoke(s.host, abi.ImportStateSet, keyRequest{Key: key, Value: value}, nil)
}

// Cache outlives a pass, but may forget at any time. It is private to the plugin and the object's namespace.
type Cache struct{ host bridge.Host }

// Get decodes a key's value, and reports whether it has one.
func (c Cache) Get(key string, into any) (found bool, err error) {
	return getKey(c.host, abi.ImportCacheGet, key, into)
}

// Set stores a value as JSON for at most ttl, or with a ttl of zero until there is no room. Nil removes the key.
func (c Cache) Set(key string, value any, ttl time.Duration) error {
	if ttl < 0 {
		value, ttl = nil, 0
	}
	return invoke(c.host, abi.ImportCacheSet, keyRequest{key, value, (ttl + time.Millisecond - 1).Milliseconds()}, nil)
}

type keyRequest struct {
	Key       string `json:"key"`
	Value     any    `json:"value,omitempty"`
	TTLMillis int64  `json:"ttlMillis,omitempty"`
}

func getKey(host bridge.Host, name, key string, into any) (bool, error) {
	value, err := ask(host, name, keyRequest{Key: key})
	if err != nil || value.Type == gjson.Null {
		return false, err
	}
	return true, decode(value, into)
}
