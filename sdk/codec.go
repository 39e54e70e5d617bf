package sdk

import (
	"encoding/base64"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// Codec has the host do work that is ten times slower in a guest. Bad input fails with [abi.ReasonInvalid].
type Codec struct{ host bridge.Host }

// DecodeYAML returns each document of a text as JSON, and leaves out empty ones. An error names the line.
func (c Codec) DecodeYAML(text []byte) (documents []json.RawMessage, err error) {
	result, err := c.ask(yamlDecodeImport, text)
	if err != nil {
		return nil, err
	}
	return documents, decode(result.Get("documents"), &documents)
}

// Gunzip decompresses data.
func (c Codec) Gunzip(data []byte) ([]byte, error) { return bytesOf(c.ask(gzipDecodeImport, data)) }

// Gzip compresses data.
func (c Codec) Gzip(data []byte) ([]byte, error) { return bytesOf(c.ask(gzipEncodeImport, data)) }

func (c Codec) ask(to hostImport, data []byte) (gjson.Result, error) {
	request := append(make([]byte, 0, base64.StdEncoding.EncodedLen(len(data))+16), `{"data":"`...)
	return askJSON(c.host, to, append(base64.StdEncoding.AppendEncode(request, data), `"}`...))
}

func bytesOf(result gjson.Result, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(result.Get("data").Str)
}
