package sdk

import (
	"runtime"
	"strings"
)

// sandboxHint explains the errors that the standard library gives only in a guest, and so not under go test.
func sandboxHint(message string) string {
	switch {
	case runtime.GOOS != "wasip1":
	case strings.Contains(message, "dial ") && strings.Contains(message, ": Connection refused"): // the host's is in lower case
		return " (a plugin has no sockets and no DNS: dial with package sdk/tcp, and send HTTP with package sdk/fetch)"
	case strings.Contains(message, "unknown time zone"):
		return ` (a plugin has no time zone files: import _ "time/tzdata")`
	}
	return ""
}
