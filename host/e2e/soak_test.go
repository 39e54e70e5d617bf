package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/testenv/puppet"
)

var (
	soakRounds = flag.Int("soak-rounds", 1, "how often TestSoak goes through all of its mishaps")
	soakSeed   = flag.Uint64("soak-seed", 1, "the seed of TestSoak")
)

const soakObjects = 200

// soak gives each Thing a field, a claim, a ConfigMap, and a password from an extension.
type soak struct {
	*env
	random   *rand.Rand
	versions int
	// data is what must outlast everything.
	data map[string]string
}

func (s *soak) claim(name string) ref { return ref{"v1", "PersistentVolumeClaim", s.ns, name} }

func (s *soak) applyChildren() puppet.Step {
	return apply(s.claim("$NAME").with(obj{"spec": claimSpec("1Gi")}), data(s.configMap("$NAME"), "wanted"))
}

// version drops one in, and mostly waits for the verdict.
func (s *soak) version(field string, verdict string, work ...puppet.Step) {
	s.Helper()
	s.versions++
	tag := fmt.Sprint("v", s.versions)
	s.drop(s.withField(tag, field, work...))
	s.gets(plugin("things"), "status.wanted.version", tag)
	if s.random.IntN(3) == 0 {
		s.killAndStart()
	}
	s.until(func() error {
		now := s.get(plugin("things"))
		// A host that has lost the last good module cannot roll back, and says so.
		hasNoFallback := verdict == "RolledBack" && now.Get("["+ready+","+reason+"]").Raw == `["False","Probation"]`
		return unless(now.Get(reason).Str == verdict || hasNoFallback, "%s has not come to %s: %s", tag, verdict, now.Get("status").Raw)
	})
}

func (s *soak) good() { s.version("size", "Serving", s.applyChildren()) }

func (s *soak) killAndStart() {
	s.kill()
	if s.random.IntN(3) == 0 {
		s.loseLastGoodModules()
	}
	s.start()
}

func (s *soak) restoreAll() {
	s.kill()
	for i := range soakObjects {
		name := fmt.Sprint("o", i)
		s.disown(s.secret(name), s.claim(name), s.configMap(name))
		s.restore(s.thing(name))
	}
	s.restore(plugin("things"), plugin("passwords"), s.things())
	s.start()
}

func (s *soak) editByHand() {
	for range 30 {
		name := fmt.Sprint("o", s.random.IntN(soakObjects))
		child := []ref{s.secret(name), s.claim(name), s.configMap(name)}[s.random.IntN(3)]
		switch s.random.IntN(4) {
		case 0:
			s.disown(child)
		case 1:
			s.patch(child, obj{"metadata": obj{"labels": nil}})
		case 2:
			s.patch(s.configMap(name), obj{"data": obj{"k": "edited"}})
		default:
			s.label(s.thing(name), "edited", fmt.Sprint(s.random.Int()))
		}
	}
}

func (s *soak) snapshot() map[string]string {
	all := map[string]string{}
	for kind, path := range map[ref]string{s.thing(""): "spec.size", s.secret(""): "[metadata.uid,data]", s.claim(""): "[metadata.uid,metadata.deletionTimestamp]"} {
		for _, object := range s.list(kind) {
			all[kind.kind+" "+object.Get("metadata.name").Str] = object.Get(path).Raw
		}
	}
	return all
}

func (s *soak) hasLostNothing(after string) {
	s.Helper()
	now := s.snapshot()
	for _, name := range slices.Sorted(maps.Keys(s.data)) {
		if now[name] != s.data[name] {
			s.Fatalf("after %s, %s is %q, and was %q", after, name, now[name], s.data[name])
		}
	}
}

func (s *soak) allAreServed() {
	s.Helper()
	tag := fmt.Sprint("v", s.versions)
	s.until(func() error {
		for _, thing := range s.list(s.thing("")) {
			if thing.Get(ready).Str != "True" || thing.Get("status.by").Str != tag {
				return fmt.Errorf("not served by %s: %s", tag, thing.Raw)
			}
		}
		return nil
	})
}

// make soak runs this with more rounds.
func TestSoak(t *testing.T) {
	s := &soak{env: newEnv(t), random: rand.New(rand.NewPCG(*soakSeed, 14))}
	s.slow = true
	t.Log("the seed is", *soakSeed)
	s.spent = true
	s.ownCache()
	s.probation("1s")
	s.drop(s.extension("passwords", abi.Extends{Name: "generate"}).granted(rule("apply", "secrets")).
		version("v1", script{"generate": {generated(s.secret("$NAME"))}}))
	s.start()
	s.good()
	s.gets(plugin("passwords"), reason, "Serving")
	s.load(soakObjects, func(i int) obj { return obj{"spec": obj{"size": i + 1}} })
	s.allAreServed()
	if s.data = s.snapshot(); len(s.data) != 3*soakObjects {
		t.Fatalf("there are %d things to lose", len(s.data))
	}

	deleteClaim := saving("deleted", "error.reason", call(abi.ImportKubeDelete, s.claim("$NAME").request()))
	mishaps := map[string]func(){
		"a good version": s.good,
		"a version that renames the field, deletes claims and crashes": func() { s.version("replicas", "RolledBack", deleteClaim, do(puppet.Panic)) },
		"a version that renames the field":                             func() { s.version("replicas", "ApprovalNeeded", s.applyChildren()) },
		"a version that applies nothing":                               func() { s.version("size", "ApprovalNeeded") },
		"a SIGKILL":                                                    s.killAndStart,
		"a restore":                                                    s.restoreAll,
		"edits by hand":                                                s.editByHand,
	}
	names := slices.Sorted(maps.Keys(mishaps))
	for range *soakRounds {
		s.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			t.Log(name)
			mishaps[name]()
			s.hasLostNothing(name)
		}
	}

	s.good()
	s.allAreServed()
	s.children(soakObjects, "wanted")
	s.hasLostNothing("it all")
}
