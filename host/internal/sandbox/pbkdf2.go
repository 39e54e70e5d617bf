package sandbox

import (
	"crypto/pbkdf2"
	"crypto/sha256"
)

// A derivation cannot be interrupted, so the host takes on only those that last some milliseconds.
const (
	maxPBKDF2Iterations = 1 << 16
	maxPBKDF2Input      = 1 << 10
)

// pbkdf2SHA256 is import pbkdf2_sha256. Every SCRAM login needs such a key, and wasm takes 20 times as long over it.
func pbkdf2SHA256(in *Instance, stack []uint64) {
	password := in.guestSpan(stack[0], stack[1])
	salt := in.guestSpan(stack[2], stack[3])
	iterations := uint32(stack[4])
	output := in.guestSpan(stack[5], sha256.Size)

	key := deriveKey(password, salt, iterations)
	stack[0] = uint64(copy(output, key))
}

// deriveKey returns nil if it leaves the work to the guest.
func deriveKey(password, salt []byte, iterations uint32) []byte {
	if iterations == 0 || iterations > maxPBKDF2Iterations || len(password) > maxPBKDF2Input || len(salt) > maxPBKDF2Input {
		return nil
	}
	key, err := pbkdf2.Key(sha256.New, string(password), salt, int(iterations), sha256.Size)
	if err != nil {
		return nil // a host in FIPS 140-only mode refuses short salts
	}
	return key
}
