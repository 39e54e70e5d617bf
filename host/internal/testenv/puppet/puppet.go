// Package puppet describes a test plugin that does what it is told. One build of ./guest serves every test: its
// description and fixed steps are written into the module's bytes, and each object can add steps of its own.
package puppet

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Marker begins the room for a [Persona] in the guest.
const Marker = "@@persona@@"

// Persona is what makes one puppet differ from another.
type Persona struct {
	Description json.RawMessage
	// Tag tells versions apart. Steps see it as $TAG.
	Tag    string
	Script Script
}

// Script holds steps by phase name. A phase runs the persona's, then those in the config's "script", then those in
// the object's spec.script.
type Script map[string][]Step

// Step is one thing for a phase to do. In its JSON, $TAG, $NAME and $NOW are replaced.
type Step struct {
	// If and Unless are gjson paths into the phase's input.
	If     string `json:"if,omitempty"`
	Unless string `json:"unless,omitempty"`

	// Call names an import. If it fails the phase ends with retry, unless Save is set.
	Call    string          `json:"call,omitempty"`
	Request json.RawMessage `json:"request,omitempty"`
	// Save stores what Path picks from the response, or with no Call from the input, under status.saved.
	Save string `json:"save,omitempty"`
	Path string `json:"path,omitempty"`

	// Do is one of the actions below. With a Call it is how the call is made.
	Do string `json:"do,omitempty"`
	// Output ends the phase.
	Output json.RawMessage `json:"output,omitempty"`
}

// The actions of a [Step].
const (
	Panic    = "panic"
	Exit     = "exit"
	Loop     = "loop"
	Sleep    = "sleep"
	Recurse  = "recurse"
	Allocate = "allocate" // until it is stopped
	Churn    = "churn"    // a few megabytes of garbage
	FloodLog = "flood-log"
	Fail     = "fail"   // with Extism's error
	Remember = "memory" // saves how often this memory has run a phase, and a random number

	// Await repeats a call until it succeeds, Flood for ever, and PanicOnError panics if it fails.
	Await        = "await"
	Flood        = "flood"
	PanicOnError = "panic-on-error"
)

// Dress returns a copy of the built guest with the persona in it.
func Dress(guest []byte, persona Persona) ([]byte, error) {
	data, err := json.Marshal(persona)
	if err != nil {
		return nil, err
	}
	room := bytes.Index(guest, []byte(Marker+"   "))
	if room < 0 {
		return nil, errors.New("the guest has no room for a persona")
	}
	room += len(Marker)
	if free := guest[room:]; len(data) > len(free)-len(bytes.TrimLeft(free, " ")) {
		return nil, errors.New("the persona is too large")
	}
	dressed := bytes.Clone(guest)
	copy(dressed[room:], data)
	return dressed, nil
}
