package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/lru"
)

const (
	// perObject keeps one busy object from pushing out the recordings of all others.
	perObject = 10
	// backlog is how many passes may wait to be written. More are dropped, since no worker waits for the disk.
	backlog = 32

	timeLayout = "20060102T150405.000000Z"
	partPrefix = ".part-"
)

var (
	notInFileName = regexp.MustCompile(`[^A-Za-z0-9._-]`)
	fileName      = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{6}Z)_(.+)\.zip$`)
)

// Options configure a [Store].
type Options struct {
	Dir string
	// MaxBytes bounds the recordings in Dir. The oldest go first. The default is 256 MiB.
	MaxBytes int64
	// KeepSecrets turns redaction off.
	KeepSecrets bool
	Log         logr.Logger
}

// Store is a directory of recordings. It is safe for concurrent use.
type Store struct {
	options Options
	queue   chan Entry
	packer  packer
}

// Entry is a pass to keep.
type Entry struct {
	// Recording lacks what is on the Tape.
	*Recording
	Tape *Tape
	// Subject names the object.
	Subject string
	// MetSecrets is set if this pass or an earlier one of the object may have handled secrets.
	MetSecrets bool
}

// NewStore returns a store that writes nothing until it is run.
func NewStore(options Options) *Store {
	options.MaxBytes = cmp.Or(options.MaxBytes, 256<<20)
	return &Store{options: options, queue: make(chan Entry, backlog), packer: packer{lru.New(8)}}
}

// Keep queues a pass, and reports whether there was room.
func (s *Store) Keep(entry Entry) bool {
	select {
	case s.queue <- entry:
		return true
	default:
		return false
	}
}

// Run writes recordings until ctx has ended and none is queued.
func (s *Store) Run(ctx context.Context) {
	s.removeAbandonedParts()
	for ctx.Err() == nil || len(s.queue) > 0 {
		select {
		case <-ctx.Done():
		case entry := <-s.queue:
			log := s.options.Log.WithValues("type", entry.Type, "object", entry.Subject)
			if path, err := s.save(entry); err != nil {
				log.Error(err, "Cannot record a pass")
			} else {
				log.Info("Recorded a pass", "file", path)
			}
		}
	}
}

// removeAbandonedParts clears up after hosts that ended in mid-write. A new part may be that of a running host.
func (s *Store) removeAbandonedParts() {
	entries, _ := os.ReadDir(s.options.Dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), partPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(s.options.Dir, entry.Name()))
		}
	}
}

func subjectOf(typeName, object string) string {
	subject := notInFileName.ReplaceAllString(typeName+"_"+object, "_")
	return subject[max(0, len(subject)-200):]
}

func (s *Store) save(entry Entry) (path string, err error) {
	if entry.Tape.isFull() {
		return "", fmt.Errorf("its calls and answers come to over %d MiB", maxTape>>20)
	}
	entry.Tape.Fill(entry.Recording)
	if !s.options.KeepSecrets {
		entry.Redact(entry.MetSecrets)
	}
	if err := os.MkdirAll(s.options.Dir, 0o700); err != nil {
		return "", err
	}
	part := filepath.Join(s.options.Dir, fmt.Sprint(partPrefix, os.Getpid()))
	file, err := os.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(part) }()
	err = s.packer.write(file, entry.Recording)
	info, statErr := file.Stat()
	if err := errors.Join(err, statErr, file.Close()); err != nil {
		return "", err
	}
	if info.Size() > s.options.MaxBytes {
		return "", fmt.Errorf("it takes %d bytes, and all recordings may take %d", info.Size(), s.options.MaxBytes)
	}
	subject := subjectOf(entry.Type, entry.Subject)
	s.makeRoom(subject, info.Size())
	path = filepath.Join(s.options.Dir, entry.Began.UTC().Format(timeLayout)+"_"+subject+".zip")
	return path, os.Rename(part, path)
}

type stored struct {
	os.DirEntry
	subject string
}

// list returns the recordings, newest first. It leaves out any other file.
func (s *Store) list() (all []stored) {
	entries, _ := os.ReadDir(s.options.Dir)
	for _, entry := range entries {
		if parts := fileName.FindStringSubmatch(entry.Name()); parts != nil {
			all = append(all, stored{entry, parts[2]})
		}
	}
	slices.SortFunc(all, func(a, b stored) int { return cmp.Compare(b.Name(), a.Name()) })
	return all
}

func (s *Store) makeRoom(subject string, size int64) {
	counts := map[string]int{subject: 1}
	for _, file := range s.list() {
		info, err := file.Info()
		counts[file.subject]++
		if err == nil && counts[file.subject] <= perObject {
			size += info.Size()
		}
		if counts[file.subject] > perObject || size > s.options.MaxBytes {
			_ = os.Remove(filepath.Join(s.options.Dir, file.Name()))
		}
	}
}

// Latest returns the file of an object's last recording, or "". A nil store has none.
func (s *Store) Latest(typeName, object string) string {
	if s == nil {
		return ""
	}
	for _, file := range s.list() {
		if file.subject == subjectOf(typeName, object) {
			return filepath.Join(s.options.Dir, file.Name())
		}
	}
	return ""
}
