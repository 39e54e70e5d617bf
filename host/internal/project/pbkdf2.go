package project

import (
	"bytes"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
)

//go:embed pbkdf2.go.txt
var keyFromHostSource []byte

// lastLineOfKey follows all of pbkdf2.Key's checks. With a Go that lacks the line, plugins derive their keys themselves.
const (
	lastLineOfKey = "return pbkdf2.Key(fh, password, salt, iter, keyLength)"
	askHostFirst  = "if key := keyFromHost(h, password, salt, iter, keyLength); key != nil { return key, nil }; "
)

// writePBKDF2Overlay returns a file for go build's -overlay, with which crypto/pbkdf2 has the host derive the key for a SCRAM login.
// Database drivers call that package directly, so the SDK has no other way in. A plugin that does not import it is not changed.
func writePBKDF2Overlay(dir, goRoot string) (string, error) {
	packageDir := filepath.Join(goRoot, "src", "crypto", "pbkdf2")
	original, err := os.ReadFile(filepath.Join(packageDir, "pbkdf2.go"))
	if errors.Is(err, os.ErrNotExist) {
		return "", nil // this Go is too old for any plugin, which go build says best
	}
	if err != nil {
		return "", err
	}
	return WriteOverlay(dir, map[string][]byte{
		filepath.Join(packageDir, "pbkdf2.go"):    bytes.Replace(original, []byte(lastLineOfKey), []byte(askHostFirst+lastLineOfKey), 1),
		filepath.Join(packageDir, "stagehost.go"): keyFromHostSource,
	})
}
