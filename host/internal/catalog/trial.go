package catalog

import (
	"sync"
	"time"
)

// Trial gathers how a new version fares. Objects are named by any string that is unique to each. It is safe for
// concurrent use.
type Trial struct {
	began   time.Time
	changed func()

	mu sync.Mutex
	// handled is whether any object has gone through the version with no crash.
	handled bool
	// regressions holds the cause of each crash on an object that the previous version handles.
	regressions map[string]string
	// witnessed holds the generation at which the previous version was tried on each object.
	witnessed map[string]int64
}

func newTrial(now time.Time, changed func()) *Trial {
	return &Trial{began: now, changed: changed, regressions: map[string]string{}, witnessed: map[string]int64{}}
}

// Handled records a pass in which the version did not crash.
func (t *Trial) Handled(object string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// An object that crashes the version only now and then does not speak for it.
	if _, crashed := t.witnessed[object]; !crashed {
		t.handled = true
	}
}

// NeedsWitness reports whether the previous version has yet to be tried on an object that crashed this one.
func (t *Trial) NeedsWitness(object string, generation int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	at, tried := t.witnessed[object]
	return !tried || at != generation
}

// Crashed records a crash, and whether the previous version handles the same object.
func (t *Trial) Crashed(object string, generation int64, cause string, previousHandles bool) {
	t.mu.Lock()
	t.witnessed[object] = generation
	if previousHandles {
		t.regressions[object] = cause
	}
	t.mu.Unlock()
	t.changed()
}

// verdict returns why the version must go, or "". One regression is a poisoned object, unless every object has
// had its pass and the version handled none.
func (t *Trial) verdict(swept bool) (cause string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.regressions) < 2 && (!swept || t.handled) {
		return ""
	}
	var first string
	for object := range t.regressions {
		if first == "" || object < first {
			first = object
		}
	}
	if first == "" {
		return ""
	}
	return first + ": " + t.regressions[first]
}

// isPromising reports whether the version has worked so far.
func (t *Trial) isPromising(swept bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return swept || t.handled && len(t.regressions) == 0
}
