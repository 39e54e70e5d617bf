package record

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/utils/lru"

	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// A recording is a zip archive of pass.json and the modules, so that one file is all that a replay needs.
const (
	passFile = "pass.json"
	maxEntry = 256 << 20
)

func moduleFile(plugin string) string { return plugin + ".wasm" }

// packer compresses each module once, however many recordings hold it.
type packer struct{ modules *lru.Cache }

func (p packer) pack(plugin *Plugin) (*zip.File, error) {
	if packed, found := p.modules.Get(plugin.Digest); found {
		return packed.(*zip.File), nil
	}
	wasm, err := plugin.Module()
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	entry, _ := archive.Create(moduleFile(plugin.Name)) // a buffer takes all
	_, _ = entry.Write(wasm)
	_ = archive.Close()
	reader, err := zip.NewReader(bytes.NewReader(buffer.Bytes()), int64(buffer.Len()))
	if err != nil {
		return nil, err
	}
	p.modules.Add(plugin.Digest, reader.File[0])
	return reader.File[0], nil
}

func (p packer) write(to io.Writer, r *Recording) error {
	archive := zip.NewWriter(to)
	entry, err := archive.CreateHeader(&zip.FileHeader{Name: passFile, Method: zip.Deflate, Modified: r.Began})
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(entry)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	for _, plugin := range r.Plugins {
		module, err := p.pack(plugin)
		if err == nil {
			err = archive.Copy(module)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// Open reads a recording.
func Open(path string) (*Recording, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read as a recording: %w", path, err)
	}
	return r, nil
}

func parse(data []byte) (*Recording, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	read := func(name string) ([]byte, error) {
		entry, err := archive.Open(name)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(io.LimitReader(entry, maxEntry))
	}
	data, err = read(passFile)
	if err != nil {
		return nil, err
	}
	if version := gjson.GetBytes(data, "version").Int(); version != Version {
		return nil, fmt.Errorf("it has format version %d, and this Stagehost reads version %d", version, Version)
	}
	r := &Recording{}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, err
	}
	if len(r.Kinds) == 0 || len(r.Plugins) == 0 || slices.Contains(r.Plugins, nil) || slices.Contains(r.Phases, nil) {
		return nil, errors.New("it lacks its kinds, plugins or phases")
	}
	for _, plugin := range r.Plugins {
		plugin.Module = func() ([]byte, error) {
			wasm, err := read(moduleFile(plugin.Name))
			if err == nil && sandbox.Digest(wasm) != plugin.Digest {
				err = errors.New("it is not the one that ran")
			}
			if err != nil {
				return nil, fmt.Errorf("the recording's module of plugin %s cannot be used; pass --module: %w", plugin.Name, err)
			}
			return wasm, nil
		}
	}
	return r, nil
}
