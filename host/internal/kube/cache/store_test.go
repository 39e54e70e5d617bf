package cache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// However far the watch lags, a read is never older than the host's last write, and the cache ends up right.
func TestCacheNeverGoesBackPastAWrite(t *testing.T) {
	type event struct {
		object  *kube.Object
		deleted bool
	}
	key := types.NamespacedName{Name: "a"}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 1))
		w := newWatch(Key{}, nil, func() {})
		_ = w.Replace(nil, "1")
		var history []event // the event of version v is at v-2
		var stored *kube.Object
		var delivered, lastOwn int
		deliver := func(upTo int) {
			for ; delivered < upTo; delivered++ {
				if e := history[delivered]; e.deleted {
					_ = w.Delete(e.object)
				} else {
					_ = w.Update(e.object)
				}
			}
		}
		for range 30 {
			next := &kube.Object{Body: []byte("{}")}
			next.Name, next.ResourceVersion, next.UID = key.Name, strconv.Itoa(len(history)+2), types.UID(fmt.Sprint(len(history)))
			deleted := stored != nil && random.IntN(3) == 0
			own := random.IntN(2) == 0
			if stored != nil {
				next.UID = stored.UID
			}
			if own && deleted {
				w.learn(stored) // the answer to a delete has no version, so the order is known only of what the host has seen
			}
			if history, stored = append(history, event{next, deleted}), next; deleted {
				stored = nil
			}
			deliver(delivered + random.IntN(len(history)-delivered+1)*random.IntN(2)) // events may outrun the response
			if own {
				if lastOwn = len(history) + 1; deleted {
					w.learnGone(key, next.UID)
				} else {
					w.learn(next)
				}
			}
			if cached := w.objects[key].object; cached != nil && kube.CompareVersions(cached.ResourceVersion, strconv.Itoa(max(lastOwn, 1))) < 0 {
				t.Fatalf("seed %d: version %s is read after the host's write %d", seed, cached.ResourceVersion, lastOwn)
			}
		}
		if deliver(len(history)); w.objects[key].object != stored {
			t.Fatalf("seed %d: the cache ends with %v, not %v", seed, w.objects[key].object, stored)
		}
	}
}

func stored(name, version, body string) *kube.Object {
	object := &kube.Object{Body: []byte(body)}
	object.Name, object.UID, object.ResourceVersion = name, types.UID(name), version
	return object
}

func TestAListOverrulesAllThatCameBeforeIt(t *testing.T) {
	w := newWatch(Key{}, nil, func() {})
	_ = w.Replace([]any{stored("changed", "1", "kept"), stored("deleted", "2", "kept"), stored("reused", "3", "undone")}, "3")
	w.learn(stored("changed", "10", "undone"))
	w.learn(stored("created", "11", "undone"))
	w.learnGone(types.NamespacedName{Name: "deleted"}, "deleted")
	w.noteFailure(errors.New("connection refused"), false)
	if !w.mayBeUndone() {
		t.Error("the cache is trusted with no connection")
	}

	w.beginList()
	w.listTime = w.listTime.Add(time.Nanosecond) // for a coarse clock
	w.learn(stored("during", "12", "kept"))
	_ = w.Replace([]any{stored("changed", "1", "kept"), stored("deleted", "2", "kept"), stored("reused", "3", "kept")}, "3")
	objects, _ := w.read(t.Context(), nil, Interest{})
	var got []string
	for _, object := range objects {
		got = append(got, object.Name+"="+string(object.Body))
	}
	if want := []string{"changed=kept", "deleted=kept", "during=kept", "reused=kept"}; !slices.Equal(got, want) || w.mayBeUndone() {
		t.Errorf("got %q, want %q; still distrusted: %t", got, want, w.mayBeUndone())
	}
}

func BenchmarkReadByName(b *testing.B) {
	w, tracker := newWatch(Key{}, nil, func() {}), &Tracker{}
	var objects []any
	for i := range 10_000 {
		objects = append(objects, stored(strconv.Itoa(i), "1", "{}"))
	}
	_ = w.Replace(objects, "1")
	for b.Loop() {
		if found, _ := w.read(b.Context(), tracker, Interest{Key: types.NamespacedName{Name: "5000"}}); len(found) != 1 {
			b.Fatal("it is not there")
		}
	}
}

func TestWhenACacheMayHoldWhatARestoreUndid(t *testing.T) {
	type failure struct {
		err           error
		isServerReady bool
	}
	lost := failure{errors.New("connection refused"), false}
	proxied := failure{apierrors.NewServiceUnavailable("no upstream"), false}
	hangs := failure{context.DeadlineExceeded, true}
	unavailable := failure{apierrors.NewServiceUnavailable("the aggregated API is down"), true}
	for name, c := range map[string]struct {
		wasFilled       bool
		failures        []failure
		now, afterGrace bool
	}{
		"the connection is lost":         {true, []failure{lost}, true, true},
		"a proxy answers for the server": {true, []failure{proxied}, true, true},
		"one kind hangs":                 {true, []failure{hangs}, true, false},
		"one kind is unavailable":        {true, []failure{unavailable}, false, false},
		"one kind does not come back":    {true, []failure{lost, hangs}, true, false},
		"the server goes again":          {true, []failure{hangs, lost}, true, true},
		"the cache never held anything":  {false, []failure{lost}, false, false},
	} {
		w := newWatch(Key{}, nil, func() {})
		if c.wasFilled {
			_ = w.Replace(nil, "1")
		}
		for _, f := range c.failures {
			w.noteFailure(f.err, f.isServerReady)
		}
		now := w.mayBeUndone()
		if !w.answeredAt.IsZero() {
			w.answeredAt = w.answeredAt.Add(-refillGrace)
		}
		last := c.failures[len(c.failures)-1]
		w.noteFailure(last.err, last.isServerReady)
		if now != c.now || w.mayBeUndone() != c.afterGrace {
			t.Errorf("%s: %t at first, and %t after the grace", name, now, w.mayBeUndone())
		}
		_ = w.Replace(nil, "2")
		if w.mayBeUndone() {
			t.Errorf("%s: a list does not end it", name)
		}
	}
}
