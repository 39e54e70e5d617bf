package project

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// WriteOverlay puts files into a directory, and returns the file for go build's -overlay that lays each over its path.
// A nil one is taken out of the build.
func WriteOverlay(dir string, files map[string][]byte) (string, error) {
	replacements := map[string]string{}
	for name, text := range files {
		if text == nil {
			replacements[name] = ""
			continue
		}
		replacements[name] = filepath.Join(dir, fmt.Sprint(len(replacements), "-", filepath.Base(name)))
		if err := os.WriteFile(replacements[name], text, 0o600); err != nil {
			return "", err
		}
	}
	list, err := json.Marshal(map[string]any{"Replace": replacements})
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, list, 0o600)
}

// LinkForOverlay returns a link in dir to a directory, since the go command lays no file over one in its module cache.
// The link's path is the same each time, because Go indexes packages by their path.
func LinkForOverlay(dir, name, target string) (string, error) {
	link := filepath.Join(dir, fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(target))))
	if err := os.Symlink(target, link); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return link, nil
}
