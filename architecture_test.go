package stagehost

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// rowsOfDiagram returns the row of each package.
func rowsOfDiagram(t *testing.T) map[string]int {
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows, row := map[string]int{}, 0
	for line := range strings.Lines(strings.Split(string(page), "```")[1]) {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsSeq(line) {
			if number, err := strconv.Atoi(word); err == nil {
				row = number
			} else {
				rows[strings.TrimSuffix(word, "*")] = row
			}
		}
	}
	return rows
}

func TestTheDiagramMatchesTheImports(t *testing.T) {
	const root = "host/internal/"
	rows, found := rowsOfDiagram(t), 0
	err := filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == "testenv" || entry.Name() == "testdata" || entry.Name() == "templates" {
			return filepath.SkipDir
		}
		pkg, _ := build.ImportDir(dir, 0)
		if len(pkg.GoFiles) == 0 {
			return nil
		}
		found++
		name := strings.TrimPrefix(dir, root)
		if rows[name] == 0 {
			t.Errorf("%s is not in the diagram", name)
		}
		for _, path := range pkg.Imports {
			if _, imported, isOwn := strings.Cut(path, "/"+root); isOwn && rows[imported] <= rows[name] {
				t.Errorf("%s imports %s, which is not below it", name, imported)
			}
		}
		return nil
	})
	if err != nil || found != len(rows) {
		t.Errorf("the diagram has %d packages, and there are %d; %v", len(rows), found, err)
	}
}
