// Package codec does the pure work that is too slow in a guest, for the host and for sdktest.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v2"
	"golang.org/x/sync/errgroup"
)

// maxDocument bounds the memory of parsing, which can be a hundred times the text. No object is larger.
const maxDocument = 4 << 20

// ErrTooLarge is a result over the caller's limit.
var ErrTooLarge = errors.New("the result is too large")

var (
	// parsing bounds how many documents the whole process has in memory, whatever the number of passes.
	parsing = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

	byteOrderMark = []byte("\xef\xbb\xbf")
	syntaxError   = regexp.MustCompile(`cannot start any token|tab character|could not find expected ':'`)
	errorLine     = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?`)
)

// Document is one of those in a YAML text.
type Document struct {
	Text []byte
	// Line is its first, counting from 1.
	Line int
}

// DecodeYAML returns each document that is not empty as JSON, read as kubectl reads it. It fails once the JSON,
// with aliases expanded, passes about limit bytes.
func DecodeYAML(text []byte, limit int64) ([]json.RawMessage, error) {
	documents := Split(text)
	decoded, failures := make([]json.RawMessage, len(documents)), make([]error, len(documents))
	var room atomic.Int64
	room.Store(limit)
	var group errgroup.Group
	for i, d := range documents {
		if room.Load() < 0 {
			break
		}
		parsing <- struct{}{}
		group.Go(func() error {
			defer func() { <-parsing }()
			decoded[i], failures[i] = d.decode(&room)
			return nil
		})
	}
	_ = group.Wait()
	result := []json.RawMessage{}
	for i, value := range decoded {
		if failures[i] != nil {
			return nil, failures[i]
		}
		if value != nil {
			result = append(result, value)
		}
	}
	return result, nil
}

// Split cuts before each line that starts a document, and leaves out the documents that have no content.
func Split(text []byte) (documents []Document) {
	start, end, number, first, hasContent := 0, 0, 0, 1, false
	flush := func() {
		if hasContent {
			documents = append(documents, Document{bytes.TrimPrefix(text[start:end], byteOrderMark), first})
		}
		start, first, hasContent = end, number, false
	}
	for line := range bytes.Lines(text) {
		number++
		rest, marked := bytes.CutPrefix(line, byteOrderMark) // files that were joined each bring their own
		after, dashed := bytes.CutPrefix(rest, []byte("---"))
		if dashed = dashed && (len(after) == 0 || after[0] <= ' '); dashed {
			rest = after
		}
		if dashed || marked {
			flush()
		}
		if !hasContent {
			rest = bytes.TrimSpace(rest)
			hasContent = len(rest) > 0 && rest[0] != '#' && rest[0] != '%'
		}
		end += len(line)
	}
	flush()
	return documents
}

func (d Document) decode(room *atomic.Int64) (json.RawMessage, error) {
	if len(d.Text) > maxDocument {
		return nil, fmt.Errorf("line %d: the document is over %d MiB", d.Line, maxDocument>>20)
	}
	var value any
	if err := yaml.Unmarshal(d.Text, &value); err != nil {
		return nil, d.Locate(err)
	}
	value, err := forJSON(value, room)
	if err != nil || value == nil {
		return nil, d.Locate(err)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, d.Locate(err)
	}
	return bytes.TrimSpace(out.Bytes()), nil
}

// Locate makes the line in an error count from the start of the whole text.
func (d Document) Locate(err error) error {
	if err == nil || errors.Is(err, ErrTooLarge) {
		return err
	}
	parts := errorLine.FindStringSubmatch(err.Error())
	if parts != nil && syntaxError.MatchString(err.Error()) {
		if mistake := d.commonMistake(parts[1]); mistake != nil {
			return mistake
		}
	}
	if parts == nil || parts[1] == "" {
		return fmt.Errorf("the document at line %d: %s", d.Line, errorLine.ReplaceAllString(err.Error(), ""))
	}
	line, _ := strconv.Atoi(parts[1])
	cause, _, _ := strings.Cut(err.Error()[len(parts[0]):], "\n") // later causes count lines from the document's start
	return fmt.Errorf("line %d: %s", d.Line+line-1, cause)
}

// commonMistake explains a line that the parser has stopped at, if it is a fence or is indented with a tab. The parser
// counts from 0 or from 1, and gives no number for the first.
func (d Document) commonMistake(reported string) error {
	near, _ := strconv.Atoi(reported)
	for i, line := range slices.Collect(bytes.Lines(d.Text)) {
		content := bytes.TrimLeft(line, " \t")
		switch {
		case i < near-1 || i > near:
		case bytes.HasPrefix(content, []byte("```")):
			return fmt.Errorf("line %d is a Markdown fence, which is not YAML; remove the lines that begin with ```", d.Line+i)
		case bytes.Contains(line[:len(line)-len(content)], []byte("\t")):
			return fmt.Errorf("line %d is indented with a tab, which YAML does not allow; use spaces", d.Line+i)
		}
	}
	return nil
}

// forJSON gives maps keys of text. It counts as it goes, since aliases make a small document a huge one.
func forJSON(value any, room *atomic.Int64) (_ any, err error) {
	const overhead = 4
	text, _ := value.(string)
	if room.Add(-int64(len(text)+overhead)) < 0 {
		return nil, ErrTooLarge
	}
	switch value := value.(type) {
	case map[any]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			name := fmt.Sprint(key)
			room.Add(-int64(len(name)))
			if fields[name], err = forJSON(field, room); err != nil {
				return nil, err
			}
		}
		return fields, nil
	case []any:
		for i, item := range value {
			if value[i], err = forJSON(item, room); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}
