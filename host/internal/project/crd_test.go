package project

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// controller-gen takes each of these without a word, and gives a schema that loses data or does not install.
func TestCRDsAreWhatTheTypesMean(t *testing.T) {
	for name, want := range map[string]string{
		"embedded":  "labels:",
		"costly":    "estimated rule cost exceeds budget",
		"misspelt":  "types.go:7:2: there is no marker +kubebuilder:validation:Minimun",
		"recursive": "a cluster would refuse the schema of Thing",
	} {
		dir, _ := filepath.Abs(filepath.Join("testdata", name))
		text, err := generateCRDs(dir, []string{dir})
		if got := fmt.Sprint(err, string(text)); !strings.Contains(got, want) || (err == nil) != (name == "embedded") {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestKubebuildersTypesAreTakenAsTheyAre(t *testing.T) {
	if testing.Short() {
		t.Skip("it loads Go packages")
	}
	dir, _ := filepath.Abs(filepath.Join("testdata", "kubebuilder"))
	text, err := generateCRDs(dir, []string{filepath.Join(dir, "v1"), filepath.Join(dir, "v2")})
	got := string(text)
	if err != nil || strings.Count(got, "\n---\n") != 1 || !strings.Contains(got, "name: v1") || !strings.Contains(got, "name: v2") || strings.Contains(got, "labels:") {
		t.Errorf("%v\n%s", err, got)
	}
}
