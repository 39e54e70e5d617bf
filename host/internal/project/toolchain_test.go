package project

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func buildModule(t *testing.T, dir string) []byte {
	t.Helper()
	if testing.Short() {
		t.Skip("it builds a module")
	}
	output := filepath.Join(t.TempDir(), "plugin.wasm")
	if messages, err := compileGo(t.Context(), dir, output); err != nil {
		t.Fatalf("%s%v", messages, err)
	}
	module, err := os.ReadFile(output)
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func writeProject(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		if err := writeFile(filepath.Join(dir, name), []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestADownloadedGoBuildsTheSameModule(t *testing.T) {
	dir := writeProject(t, map[string]string{
		"go.mod":  "module example.com/keys\n\ngo 1.24\n",
		"main.go": `package main; import ("crypto/pbkdf2"; "crypto/sha256"); func main() { pbkdf2.Key(sha256.New, "", nil, 1, 32) }`,
	})
	want := buildModule(t, dir)

	env, err := readGoEnv(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	installed := env.GOROOT
	env.GOMODCACHE = t.TempDir()
	env.GOROOT = filepath.Join(env.GOMODCACHE, "toolchain")
	if err := os.Symlink(installed, env.GOROOT); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOMODCACHE", env.GOMODCACHE)
	t.Setenv("GOROOT", env.GOROOT)
	link, err := env.rootForOverlays()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(link) })
	if !bytes.Equal(buildModule(t, dir), want) {
		t.Error("the modules differ")
	}
}

func TestAProjectBuildsThroughALink(t *testing.T) {
	target, err := filepath.Abs("testdata/pbkdf2")
	if err != nil {
		t.Fatal(err)
	}
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(buildModule(t, link), buildModule(t, target)) {
		t.Error("the modules differ")
	}
}

func TestTheAuthorsOwnOverlayIsUsed(t *testing.T) {
	dir := writeProject(t, map[string]string{
		"go.mod":       "module example.com/overlaid\n\ngo 1.24\n",
		"main.go":      `package main; func main() { println("as on disk") }`,
		"other.txt":    `package main; func main() { println("as overlaid") }`,
		"overlay.json": `{"Replace": {"main.go": "other.txt"}}`,
	})
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay=overlay.json")
	if !bytes.Contains(buildModule(t, dir), []byte("as overlaid")) {
		t.Error("the module was built from the file on disk")
	}
}
