package sandbox

import (
	"io"
	"time"
)

// These bound what is kept of one call. A guest that reads more is not replayed exactly from there on.
const (
	maxClockReadings = 1 << 14
	maxRandomBytes   = 1 << 16
)

// Readings are what a guest took from the clocks and from randomness, in order. Times are in nanoseconds.
type Readings struct {
	Wall      []int64 `json:"wall,omitempty"`
	Monotonic []int64 `json:"monotonic,omitempty"`
	Random    []byte  `json:"random,omitempty"`
}

// senses stand between a guest and all that differs from run to run, besides its host's answers.
type senses struct {
	taken, script Readings
	// wallSkew and monotonicSkew keep the clocks going on from the script's last reading.
	wallSkew, monotonicSkew int64
}

// processStart gives all instances one monotonic clock, so that time in a snapshot never lies in the future.
var processStart = time.Now()

func readClock(now int64, script, taken *[]int64, skew *int64) int64 {
	if len(*script) > 0 {
		*skew, *script = (*script)[0]-now, (*script)[1:]
	}
	now += *skew
	if len(*taken) < maxClockReadings {
		*taken = append(*taken, now)
	}
	return now
}

func (s *senses) walltime() (seconds int64, nanoseconds int32) {
	now := readClock(time.Now().UnixNano(), &s.script.Wall, &s.taken.Wall, &s.wallSkew)
	return now / 1e9, int32(now % 1e9)
}

func (s *senses) nanotime() int64 {
	return readClock(int64(time.Since(processStart))+1, &s.script.Monotonic, &s.taken.Monotonic, &s.monotonicSkew)
}

// randomness is an instance's.
type randomness struct {
	senses *senses
	source io.Reader
}

func (r randomness) Read(into []byte) (int, error) {
	s := r.senses
	scripted := copy(into, s.script.Random)
	s.script.Random = s.script.Random[scripted:]
	if _, err := io.ReadFull(r.source, into[scripted:]); err != nil {
		return 0, err
	}
	s.taken.Random = append(s.taken.Random, into[:min(len(into), maxRandomBytes-len(s.taken.Random))]...)
	return len(into), nil
}

// Play makes the guest read these next. Once they run out it gets real randomness, and the clocks run on from there.
func (in *Instance) Play(readings Readings) { in.senses.script = readings }

// TakeReadings returns what the guest has read since this was last called.
func (in *Instance) TakeReadings() (taken Readings) {
	taken, in.senses.taken = in.senses.taken, Readings{}
	return taken
}

// StartUp returns what the guest read before its first pass. Go seeds its maps and math/rand from that.
func (in *Instance) StartUp() Readings { return in.startUp }
