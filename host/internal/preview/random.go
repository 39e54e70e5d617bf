package preview

import (
	"math/rand/v2"
	"sync"

	"github.com/stagehost/stagehost/host/internal/app"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

const fixedRandomNote = "a plugin used random numbers, which are the same in every render; do not apply a password or a key from this output"

// fixedRandom gives the same bytes in every render.
type fixedRandom struct {
	mu     sync.Mutex
	stream *rand.ChaCha8
	isUsed bool
}

func newFixedRandom() *fixedRandom { return &fixedRandom{stream: rand.NewChaCha8([32]byte{1})} }

func (r *fixedRandom) Read(into []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isUsed = true
	return r.stream.Read(into)
}

// notes is for when the passes are over.
func (r *fixedRandom) notes() []string {
	if !r.isUsed {
		return nil
	}
	return []string{fixedRandomNote}
}

// engineWith has start-up read bytes of its own, since a module that was idle starts again at no fixed time.
func (o Options) engineWith(random *fixedRandom) *sandbox.Engine {
	startUp := sandbox.Readings{Random: make([]byte, 4<<10)}
	_, _ = rand.NewChaCha8([32]byte{2}).Read(startUp.Random) // never fails
	return app.NewEngine(sandbox.Options{CacheDir: o.CacheDir, StartUp: startUp, Random: random, Log: o.Log})
}
