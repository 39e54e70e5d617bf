package quickjs

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tetratelabs/wazero"

	_ "github.com/stagehost/stagehost" // sets sdksource.Files
)

// twoPages has a memory of that size, a count of segments, and "a" at address 0.
const twoPages = "\x00asm\x01\x00\x00\x00" + "\x05\x03\x01\x00\x02" + "\x0c\x01\x01" + "\x0b\x07\x01\x00\x41\x00\x0b\x01a"

func TestDataGoesWhereTheMemoryEnded(t *testing.T) {
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	for _, size := range []int{1, growthPages * pageSize, growthPages*pageSize + 1} {
		data := bytes.Repeat([]byte("b"), size)
		module, err := withData([]byte(twoPages), data)
		if err != nil {
			t.Fatal(err)
		}
		instance, err := runtime.Instantiate(t.Context(), module)
		if err != nil {
			t.Fatal(err)
		}
		first, _ := instance.Memory().ReadByte(0)
		if added, _ := instance.Memory().Read(2*pageSize, uint32(size)); first != 'a' || !bytes.Equal(added, data) {
			t.Errorf("with %d bytes, the memory begins with %q and has %d of them", size, first, len(added))
		}
	}
}

func TestAScriptLinksTheImportsThatItCalls(t *testing.T) {
	got, err := importsOf([]byte(`send("tcp_open",{});call("event",{});let a="metric"`))
	if err != nil || !slices.Equal(got, []string{"event", "tcp_open"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzWithData(f *testing.F) {
	f.Add([]byte(twoPages))
	f.Fuzz(func(t *testing.T, module []byte) {
		result, err := withData(module, []byte("b"))
		if _, again := sectionsOf(result); err == nil && again != nil {
			t.Errorf("%q has become %q, which cannot be read", module, result)
		}
	})
}
