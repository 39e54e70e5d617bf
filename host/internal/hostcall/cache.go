package hostcall

import (
	"encoding/json"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

// Cache is what one version of a plugin keeps between passes. It is safe for concurrent use.
type Cache struct {
	maxBytes int64

	mu      sync.Mutex
	bytes   int64
	entries *lru.Cache
}

type cacheKey struct{ namespace, key string }

type cacheEntry struct {
	value   json.RawMessage
	size    int64
	expires time.Time // zero for never
}

// NewCache returns a cache that forgets what was used least recently when it is full.
func NewCache(maxBytes int64) *Cache {
	c := &Cache{maxBytes: maxBytes}
	c.entries = lru.NewWithEvictionFunc(0, func(_ lru.Key, entry any) { c.bytes -= entry.(cacheEntry).size })
	return c
}

func (c *Cache) get(key cacheKey) json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, exists := c.entries.Get(key)
	if !exists {
		return null
	}
	entry := found.(cacheEntry)
	if !entry.expires.IsZero() && time.Now().After(entry.expires) {
		c.entries.Remove(key)
		return null
	}
	return entry.value
}

func (c *Cache) set(key cacheKey, value json.RawMessage, ttl time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	entry := cacheEntry{value: value, size: int64(len(key.namespace) + len(key.key) + len(value) + 2*entryCost)}
	if isNull(value) || entry.size > c.maxBytes {
		return
	}
	if ttl > 0 {
		entry.expires = time.Now().Add(ttl)
	}
	c.entries.Add(key, entry)
	for c.bytes += entry.size; c.bytes > c.maxBytes; {
		c.entries.RemoveOldest()
	}
}
