package source

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/credentials"
)

const dockerHub = "index.docker.io"

// ParseCredentials picks from a Docker config the entry for a repository, such as ghcr.io/team/plugin. It runs no helper
// that the config names.
func ParseCredentials(ctx context.Context, config []byte, repository string) (credentials.Store, error) {
	var parsed struct{ Auths map[string]json.RawMessage }
	if err := json.Unmarshal(config, &parsed); err != nil {
		return nil, err
	}
	host, _, _ := strings.Cut(repository, "/")
	store := credentials.NewMemoryStore()
	key, found := keyFor(repository, slices.Collect(maps.Keys(parsed.Auths)))
	if !found {
		return store, nil
	}
	// oras decodes an entry, but knows it only by its host.
	one, err := credentials.NewMemoryStoreFromDockerConfig(fmt.Appendf(nil, `{"auths":{"entry":%s}}`, parsed.Auths[key]))
	if err != nil {
		return nil, err
	}
	credential, err := one.Get(ctx, "entry")
	if err != nil {
		return nil, err
	}
	return store, store.Put(ctx, credentials.ServerAddressFromRegistry(host), credential)
}

// keyFor matches as the kubelet does: each label of the host by a glob, the port exactly, and the path by its beginning.
// Of several keys the most specific wins.
func keyFor(repository string, keys []string) (best string, found bool) {
	wanted := splitKey(repository)
	slices.Sort(keys)
	for _, key := range keys {
		pattern := patternOf(key)
		if pattern.matches(wanted) && (!found || pattern.String() > patternOf(best).String()) {
			best, found = key, true
		}
	}
	return best, found
}

type registryKey struct{ host, port, path string }

func splitKey(key string) (k registryKey) {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
	k.host, k.path, _ = strings.Cut(key, "/")
	if host, port, err := net.SplitHostPort(k.host); err == nil {
		k.host, k.port = host, port
	}
	if k.host == "docker.io" || k.host == "registry-1.docker.io" {
		k.host = dockerHub
	}
	return k
}

func patternOf(key string) registryKey {
	k := splitKey(key)
	if strings.HasPrefix(k.path, "v1/") || strings.HasPrefix(k.path, "v2/") { // the version of the API
		k.path = k.path[len("v1/"):]
	}
	return k
}

func (k registryKey) String() string { return k.host + "/" + k.path }

func (k registryKey) matches(repository registryKey) bool {
	// As segments of a path, no glob reaches past its label.
	sameHost, _ := path.Match(strings.ReplaceAll(k.host, ".", "/"), strings.ReplaceAll(repository.host, ".", "/"))
	return sameHost && k.port == repository.port && strings.HasPrefix(repository.path, k.path)
}
