package budget

import (
	"math/rand/v2"
	"testing"
)

func TestGreedyAccountsLeaveRoom(t *testing.T) {
	const total = 1 << 30
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		b := New(total)
		accounts := []*Account{b.Required(), b.Required(), b.Optional(), b.Optional(), b.Optional()}
		for range 2000 {
			a := accounts[random.IntN(len(accounts))]
			a.Take(random.Int64N(16 << 20))
			if random.IntN(100) == 0 {
				a.Add(-a.held.Load())
			}
		}
		if b.Used() > total || b.Required().Room() < total/32 || b.Optional().Room() < total/64 {
			t.Fatalf("seed %d: %d is used, and newcomers have %d and %d", seed, b.Used(), b.Required().Room(), b.Optional().Room())
		}
	}
}

func TestASmallHolderAlwaysGoesOn(t *testing.T) {
	b := New(64 << 20)
	for range 100 {
		optional := b.Optional()
		optional.Add(optional.Room())
	}
	if room := b.Required().Room(); room != 16<<20 {
		t.Errorf("optional memory has left %d of the required", room)
	}
	b.Required().Add(32 << 20)
	if a := b.Required(); !a.Take(Floor) || a.Take(1) {
		t.Errorf("in a full half an account has %d", a.Share())
	}
	if a := (*Budget)(nil).Required(); !a.Take(1 << 50) {
		t.Error("no budget has a bound")
	}
}

func TestDefaults(t *testing.T) {
	const mi = 1 << 20
	for limit, want := range map[int64]Sizes{
		0:          {Guests: 1024 * mi, Caches: 1024 * mi, Compiler: 768 * mi},
		768 * mi:   {Guests: 256 * mi, Caches: 256 * mi, Compiler: 256 * mi},
		3072 * mi:  {Guests: 1024 * mi, Caches: 1024 * mi, Compiler: 768 * mi},
		12288 * mi: {Guests: 1024 * mi, Caches: 4096 * mi, Compiler: 768 * mi},
	} {
		if got := Defaults(limit); got != want {
			t.Errorf("a limit of %d gives %+v, want %+v", limit, got, want)
		}
	}
	sizes := Defaults(3072 * mi)
	usual := sizes.Heap(3072 * mi)
	sizes.Caches = 2048 * mi
	if raised := sizes.Heap(3072 * mi); usual != 1280*mi || raised != 2176*mi {
		t.Errorf("the heap may have %d, and with larger caches %d", usual, raised)
	}
}

func TestAReplacementCountsWhatGoesBeyondTheOld(t *testing.T) {
	b := New(400)
	a := b.Optional()
	a.Add(60)
	r := a.Replacement()
	r.Add(50)
	within := b.Used()
	r.Add(30)
	if within != 60 || b.Used() != 80 || !r.Fits(20) || r.Fits(21) {
		t.Errorf("%d and then %d are used", within, b.Used())
	}
	r.End()
	if b.Used() != 60 {
		t.Errorf("afterwards %d are used", b.Used())
	}
}
