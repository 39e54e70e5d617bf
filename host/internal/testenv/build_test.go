package testenv

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/mod/modfile"
)

// One difference, in a logging package say, has Go compile all of Kubernetes' libraries a second time.
func TestTheClusterUsesTheHostsVersionOfEachModule(t *testing.T) {
	host := requirements(t, "go.mod")
	for module, version := range requirements(t, "host/controlplane/go.mod") {
		if wanted, ok := host[module]; ok && wanted != version {
			t.Errorf("%s is at %s in go.mod, and at %s in host/controlplane/go.mod", module, wanted, version)
		}
	}
}

func requirements(t *testing.T, path string) map[string]string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	file, err := modfile.Parse(path, data, nil)
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, required := range file.Require {
		versions[required.Mod.Path] = required.Mod.Version
	}
	return versions
}
