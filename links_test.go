package stagehost

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeInMarkdown = regexp.MustCompile("(?s)```.*?```")
	link           = regexp.MustCompile(`\[[^\]]*\]\(([^)\s]+)\)`)
	heading        = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor    = regexp.MustCompile(`[^\w -]`)
)

func proseOf(path string) (string, error) {
	text, err := os.ReadFile(path)
	return codeInMarkdown.ReplaceAllString(string(text), ""), err
}

// anchorsOf gives a page's headings the names that GitHub does.
func anchorsOf(prose string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func checkLink(t *testing.T, page, target string) {
	t.Helper()
	relative, anchor, _ := strings.Cut(target, "#")
	path := page
	if relative != "" {
		path = filepath.Join(filepath.Dir(page), relative)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Errorf("%s links to %s: %v", page, target, err)
		return
	}
	if anchor == "" {
		return
	}
	if info.IsDir() {
		path = filepath.Join(path, "README.md")
	}
	if prose, _ := proseOf(path); !slices.Contains(anchorsOf(prose), anchor) {
		t.Errorf("%s links to %s, which has no such heading", page, target)
	}
}

func TestEveryLinkInsideTheRepositoryLeadsSomewhere(t *testing.T) {
	links := 0
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "node_modules"}, entry.Name()):
			return filepath.SkipDir
		case filepath.Ext(path) != ".md":
			return nil
		}
		prose, err := proseOf(path)
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if !strings.Contains(match[1], "://") {
				links++
				checkLink(t, path, match[1])
			}
		}
		return err
	})
	if err != nil || links == 0 {
		t.Errorf("found %d links; %v", links, err)
	}
}
