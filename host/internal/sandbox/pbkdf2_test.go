package sandbox

import (
	"encoding/hex"
	"strings"
	"testing"
)

func TestTheHostDerivesOnlyKeysThatTakeLittleTime(t *testing.T) {
	long := strings.Repeat("x", maxPBKDF2Input+1)
	for name, test := range map[string]struct {
		password, salt string
		iterations     uint32
		want           string
	}{
		"RFC 7914, section 11": {"passwd", "salt", 1, "55ac046e56e3089fec1691c22544b605f94185216dde0465e68b9d57c20dacbc"},
		"no iterations":        {"passwd", "salt", 0, ""},
		"many iterations":      {"passwd", "salt", maxPBKDF2Iterations + 1, ""},
		"a long password":      {long, "salt", 1, ""},
		"a long salt":          {"passwd", long, 1, ""},
	} {
		got := hex.EncodeToString(deriveKey([]byte(test.password), []byte(test.salt), test.iterations))
		if got != test.want {
			t.Errorf("%s: the key is %q, want %q", name, got, test.want)
		}
	}
}
