package catalog

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/plugin"
	"github.com/stagehost/stagehost/host/internal/source"
)

func TestWhichFileAPluginGets(t *testing.T) {
	loaded := func(name string) *file {
		return &file{File: source.File{Name: name}, artifact: &plugin.Artifact{}, plugin: "web"}
	}
	broken := func(name string) *file { return &file{File: source.File{Name: name}, err: errors.New("junk")} }
	for name, c := range map[string]struct {
		files []*file
		inUse string
		want  string
	}{
		"none":                            {want: " []"},
		"the one named after it":          {files: []*file{loaded("a.wasm"), loaded("Web.wasm")}, inUse: "a.wasm", want: "Web.wasm [a.wasm]"},
		"else the one in use":             {files: []*file{loaded("a.wasm"), loaded("b.wasm")}, inUse: "b.wasm", want: "b.wasm [a.wasm]"},
		"else the first":                  {files: []*file{loaded("b.wasm"), loaded("a.wasm")}, want: "a.wasm [b.wasm]"},
		"one that loads before one named": {files: []*file{broken("web.wasm"), loaded("a.wasm")}, want: "a.wasm [web.wasm]"},
		"a broken one that it had":        {files: []*file{broken("a.wasm")}, inUse: "a.wasm", want: "a.wasm []"},
		"not another broken one":          {files: []*file{broken("a.wasm")}, want: " []"},
	} {
		catalog := New(Options{})
		catalog.plugins["web"] = &v1alpha1.Plugin{Status: v1alpha1.PluginStatus{File: c.inUse}}
		for _, f := range c.files {
			catalog.files[f.Name] = f
		}
		offer := catalog.Offer("web", nil)
		if got := fmt.Sprintf("%s %v", offer.File.Name, offer.Ignored); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
