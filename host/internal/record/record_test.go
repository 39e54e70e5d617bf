package record

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// version1 is the stored format. It must open whole for good, so add to it and never change it.
const version1 = `{"version":1,"type":"things.a.test","spec":{"disabledPhases":["x"]},"provider":"p","object":{"kind":"Thing"},"began":"2026-01-02T03:04:05Z",` +
	`"verdict":{"outcome":"retry","reason":"R","message":"m"},"redacted":true,"kinds":[{"apiVersion":"a.test/v1","kind":"Thing","plural":"things","namespaced":true,"hasStatus":true}],` +
	`"plugins":[{"name":"things","digest":"sha256:00","version":"1","config":{"a":1},"limits":{"memory":"1Mi"},"grants":{},"startUp":{"wall":[1],"monotonic":[2],"random":"AQ=="}}],` +
	`"phases":[{"stage":"normal","plugin":"things","name":"make","object":{},"readings":{"wall":[3]},"memoized":true,` +
	`"calls":[{"import":"kube_get","target":"Secret s","request":{},"response":{"result":null}}],"logs":["l"],"output":{},"verdict":{"outcome":"continue"},"stack":["f main.go:1"]}]}`

func archived(pass string) []byte {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	entry, _ := archive.Create(passFile)
	_, _ = entry.Write([]byte(pass))
	_ = archive.Close()
	return buffer.Bytes()
}

func TestVersion1OpensWhole(t *testing.T) {
	r, err := parse(archived(version1))
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(r); string(again) != version1 {
		t.Errorf("it reads as %s", again)
	}
	if _, err := parse(archived(`{"version":2}`)); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("a later format: %v", err)
	}
}

// Wherever a guest puts a text, none of it is left once the pass has met a secret.
func TestNothingThatAGuestPutOutSurvivesRedaction(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 200 {
		derived := fmt.Sprintf("d%x", random.Uint64())
		value := fmt.Sprintf("%q", derived)
		for range random.IntN(4) {
			value = fmt.Sprintf([]string{`{"k":%s}`, `[1,%s]`, `{"name":%s}`, `{"metadata":%s}`}[random.IntN(4)], value)
		}
		child := fmt.Sprintf(`{"kind":"ConfigMap","metadata":{"labels":{"l":%q},"annotations":{%q:"p","a":%[1]q}},"data":%[3]s}`, derived, annotationParent, value)
		object := fmt.Sprintf(`{"kind":"Thing","metadata":{"annotations":{"checksum":%q}},"status":%s}`, derived, value)
		body, _ := json.Marshal([]byte([]string{value, derived}[random.IntN(2)]))
		tape := NewTape(nil)
		tape.Begin(abi.StageNormal, "p", "make", []byte(object))
		for name, response := range map[string]string{
			abi.ImportKubeGet: `{"result":` + child + `}`, abi.ImportKubeList: `{"result":{"items":[` + child + "," + object + `]}}`,
			abi.ImportKubeApply: `{"result":{"objects":[` + child + `]}}`, abi.ImportKubeCreate: `{"result":{"spec":` + value + `}}`,
			abi.ImportKubePatch: fmt.Sprintf(`{"error":{"reason":"Invalid","message":%q}}`, derived), abi.ImportCacheGet: `{"result":` + value + `}`,
			abi.ImportTCPOpen: `{"result":{"connection":1}}`, abi.ImportTCPWrite: `{"result":{}}`,
			abi.ImportTCPRead: fmt.Sprintf(`{"result":{"data":%s}}`, body), abi.ImportKubeExec: fmt.Sprintf(`{"result":{"stdout":%s}}`, body),
			abi.ImportHTTPFetch: fmt.Sprintf(`{"result":{"headers":{"Location":[%q]},"body":%s}}`, derived, body), abi.ImportStateSet: `{"result":{}}`,
		} {
			tape.Call(name, fmt.Appendf(nil, `{"key":%[1]q,"url":"https://u:%[1]s@a.test/%[1]s","address":"u:%[1]s@a.test:1","value":%s}`, derived, value), []byte(response))
		}
		tape.Log("panic: " + derived + "\n\ngoroutine 1 [running]:\nmain.f(" + derived + ")\n\tmain.go:1 +0x1\n")
		verdict := v1alpha1.Verdict{Outcome: "retry", Message: derived}
		tape.End(v1alpha1.PhaseReport{Verdict: verdict}, []byte(value))

		r := &Recording{Object: []byte(object), Verdict: verdict}
		tape.Fill(r)
		r.Redact(true)
		text, err := json.Marshal(r)
		if err != nil || bytes.Contains(text, []byte(derived)) || bytes.Contains(text, body) || !bytes.Contains(text, []byte("main.f main.go:1")) {
			t.Fatalf("%s is in %s; %v", derived, text, err)
		}
	}
}

// redacted returns the redacted recording of a pass that made the calls: import, request and response.
func redacted(object string, calls ...[3]string) *Recording {
	tape := NewTape(nil)
	tape.Begin(abi.StageNormal, "p", "make", []byte(object))
	for _, call := range calls {
		tape.Call(call[0], []byte(call[1]), []byte(call[2]))
	}
	r := &Recording{Object: []byte(object)}
	tape.Fill(r)
	r.Redact(true)
	return r
}

func TestEveryCopyOfWhatAPassWritesIsMasked(t *testing.T) {
	const thing = `{"kind":"Thing","metadata":{"name":"a","annotations":{"sum":"derived-1"}},"spec":{"k":"the user's"}}`
	other := func(kind, name string) string {
		return fmt.Sprintf(`{"kind":%q,"metadata":{"name":%q},"spec":{"k":"derived-2"}}`, kind, name)
	}
	text, _ := json.Marshal(redacted(thing,
		[3]string{abi.ImportKubePatch, `{"kind":"Thing","name":"a","patch":{"metadata":{"annotations":{"sum":"derived-1"}}}}`, `{"result":` + thing + `}`},
		[3]string{abi.ImportKubePatch, `{"kind":"Thing","name":"b"}`, `{"result":` + other("Thing", "b") + `}`},
		[3]string{abi.ImportKubeCreate, `{"object":` + other("Job", "c") + `}`, `{"error":{"reason":"AlreadyExists"}}`},
		[3]string{abi.ImportKubeGet, `{"kind":"Job","name":"c"}`, `{"result":` + other("Job", "c") + `}`},
		[3]string{abi.ImportKubeList, `{"kind":"Thing"}`, `{"result":{"items":[` + thing + "," + other("Thing", "b") + `]}}`},
	))
	if bytes.Contains(text, []byte("derived")) || bytes.Count(text, []byte("the user's")) != 4 {
		t.Errorf("got %s", text)
	}
}

func TestALabelThatPreflightSetsIsMasked(t *testing.T) {
	const before, after = `{"kind":"Thing","metadata":{"name":"a"}}`, `{"kind":"Thing","metadata":{"name":"a","labels":{"sum":"derived","own":"the user's"}}}`
	tape := NewTape(nil)
	tape.Begin(abi.StagePreflight, "p", "check", []byte(before))
	tape.End(v1alpha1.PhaseReport{}, []byte(`{"setLabels":{"sum":"derived"}}`))
	tape.Begin(abi.StageNormal, "p", "make", []byte(after))
	r := &Recording{Object: []byte(before)}
	tape.Fill(r)
	r.Redact(true)
	if text, _ := json.Marshal(r); bytes.Contains(text, []byte("derived")) || !bytes.Contains(text, []byte("the user's")) {
		t.Errorf("got %s", text)
	}
}

func TestAnImportedOperatorKeepsItsObjectAndOnlyTheNamesOfOthers(t *testing.T) {
	thing := func(more string) string {
		return `{"kind":"Thing","metadata":{"name":"mine"},"spec":{"k":"the user's"` + more + `},"status":{"sum":"derived-1"}}`
	}
	const other = `{"metadata":{"name":"theirs","labels":{"sum":"derived-2"}},"data":{"k":"derived-3"}}`
	r := redacted(thing(""),
		[3]string{wire.ImportRead, `{}`, `{"result":{"items":[` + thing("") + "," + other + `],"unindexed":[` + other + `]}}`},
		[3]string{wire.ImportGet, `{}`, `{"result":{"status":200,"body":{"kind":"JobList","items":[` + other + `]}}}`},
		[3]string{wire.ImportWrite, `{}`, `{"result":{"status":422,"body":{"kind":"Status","message":"derived-4 is wrong"}}}`},
		[3]string{wire.ImportWrite, `{}`, `{"result":{"status":200,"body":` + thing(`,"added":"derived-5"`) + `}}`},
	)
	text, _ := json.Marshal(r.Phases[0].Calls)
	for word, want := range map[string]int{"derived": 0, "the user's": 2, `"mine"`: 2, `"theirs"`: 3} {
		if got := bytes.Count(text, []byte(word)); got != want {
			t.Errorf("%s is there %d times, want %d: %s", word, got, want, text)
		}
	}
}

// A Secret often holds a name, such as a database's. A replay asks for what it makes of the masked ones.
func TestTargetsAreMaskedAsAReplayWillHaveThem(t *testing.T) {
	r := redacted(`{"kind":"Thing","metadata":{"name":"orders"},"spec":{"secret":"db-login"}}`,
		[3]string{abi.ImportKubeGet, `{"kind":"Secret","namespace":"default","name":"db-login"}`, `{"result":{"kind":"Secret","data":{"db":"b3JkZXJz","ns":"ZGVmYXVsdA=="}}}`},
		[3]string{abi.ImportKubeApply, `{"objects":[{"kind":"Job","metadata":{"name":"orders-init"}},{"kind":"Job","metadata":{"name":"other"}}]}`, `{"result":{}}`},
	)
	if got := fmt.Sprint(r.Phases[0].Calls); got != "[kube_get Secret default/withheld kube_apply Job withheld-init, Job other]" {
		t.Errorf("got %s", got)
	}
}

func TestOneObjectKeepsItsNewestRecordings(t *testing.T) {
	store := NewStore(Options{Dir: t.TempDir()})
	var last string
	for i := range 2 * perObject {
		var err error
		subject := []string{"quiet", "busy"}[min(i, 1)]
		if last, err = store.save(Entry{Recording: &Recording{Type: "t", Began: time.Unix(int64(i), 0)}, Tape: NewTape(nil), Subject: subject}); err != nil {
			t.Fatal(err)
		}
	}
	if kept := store.list(); len(kept) != perObject+1 || store.Latest("t", "busy") != last || store.Latest("t", "quiet") == "" {
		t.Errorf("kept %v", kept)
	}
}

func TestAStoreThatIsStoppedWritesWhatIsQueued(t *testing.T) {
	store := NewStore(Options{Dir: t.TempDir()})
	for i := range backlog {
		store.Keep(Entry{Recording: &Recording{Type: "t"}, Tape: NewTape(nil), Subject: fmt.Sprint(i)})
	}
	store.Run(ended())
	if kept := store.list(); len(kept) != backlog {
		t.Errorf("kept %d of %d", len(kept), backlog)
	}
}

func TestOnlyAbandonedPartsAreRemoved(t *testing.T) {
	for _, test := range []struct {
		name string
		age  time.Duration
		kept bool
	}{
		{".part-1", 2 * time.Hour, false},
		{".part-1", time.Minute, true},
		{"notes", 2 * time.Hour, true},
	} {
		path, written := filepath.Join(t.TempDir(), test.name), time.Now().Add(-test.age)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, written, written)); err != nil {
			t.Fatal(err)
		}
		NewStore(Options{Dir: filepath.Dir(path)}).Run(ended())
		if _, err := os.Stat(path); (err == nil) != test.kept {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func ended() context.Context {
	ctx, end := context.WithCancel(context.Background())
	end()
	return ctx
}

func FuzzRecording(f *testing.F) {
	f.Add(version1)
	f.Fuzz(func(t *testing.T, pass string) {
		if r, err := parse(archived(pass)); err == nil {
			r.World()
			player := NewPlayer(r)
			player.Begin(abi.StageNormal, "things", "make", nil)
			if _, err := player.Call(abi.ImportKubeGet, []byte(pass), func() ([]byte, error) { return nil, nil }); err != nil {
				t.Error(err)
			}
		}
	})
}
