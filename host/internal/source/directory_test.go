package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
)

func saved(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func onlyFile(t *testing.T, d *Directory) File {
	t.Helper()
	files, err := d.Files()
	if err != nil || len(files) != 1 {
		t.Fatalf("got %v, %v", files, err)
	}
	return files[0]
}

func TestAnIncludedModuleYieldsToOneInTheDirectory(t *testing.T) {
	dir, bundled := t.TempDir(), saved(t, t.TempDir(), "a.wasm", "old")
	d, err := NewDirectory(dir, logr.Discard())
	if err == nil {
		err = d.Include(bundled)
	}
	if err != nil {
		t.Fatal(err)
	}
	saved(t, dir, "a.yaml", "{apiVersion: stagehost.dev/v1alpha1, kind: Plugin}")
	first := onlyFile(t, d)
	if first.Path != bundled || first.Sidecar == nil {
		t.Errorf("with only settings in the directory: %+v", first)
	}

	own := saved(t, dir, "a.wasm", "new")
	second := onlyFile(t, d)
	if second.Path != own || second.Edition == first.Edition {
		t.Errorf("with a module in the directory: %+v", second)
	}

	if err := os.Remove(own); err != nil {
		t.Fatal(err)
	}
	if third := onlyFile(t, d); third.Path != bundled || third.Edition == second.Edition {
		t.Errorf("once that is removed: %+v", third)
	}
}

func TestWhatCannotBeIncluded(t *testing.T) {
	elsewhere := t.TempDir()
	d, err := NewDirectory(t.TempDir(), logr.Discard())
	if err == nil {
		err = d.Include(saved(t, elsewhere, "a.wasm", "a"))
	}
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		filepath.Join(elsewhere, "absent.wasm"): "absent.wasm: no such file",
		saved(t, elsewhere, "a.yaml", ""):       "does not end in .wasm",
		saved(t, t.TempDir(), "a.wasm", "b"):    "have the same name",
	} {
		if err := d.Include(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", path, err, want)
		}
	}
}
