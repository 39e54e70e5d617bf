//go:build wasip1

// Command pbkdf2 is a plugin whose phase derives the key that its input describes.
package main

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"runtime"

	"github.com/extism/go-pdk"
)

var hashes = map[string]func() hash.Hash{"SHA-256": sha256.New, "SHA-224": sha256.New224, "SHA-512/256": sha512.New512_256}

// allocationsOfHMAC are itself, two hashes and two pads. They show that the plugin did the work, and not the host.
const allocationsOfHMAC = 5

func main() {}

//go:wasmexport stagehost_describe
func describe() int32 { return 0 }

//go:wasmexport stagehost_run
func run() int32 {
	var name, password, salt string
	var iterations, length int
	if _, err := fmt.Sscanf(pdk.InputString(), "%s %q %q %d %d", &name, &password, &salt, &iterations, &length); err != nil {
		panic(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	key, err := pbkdf2.Key(hashes[name], password, []byte(salt), iterations, length)
	runtime.ReadMemStats(&after)
	hasHashed := after.Mallocs-before.Mallocs >= allocationsOfHMAC
	pdk.OutputString(fmt.Sprintf("%x %v %v", key, err, hasHashed))
	return 0
}
