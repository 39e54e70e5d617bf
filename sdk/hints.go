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
		return ` (a plugin has no files, so it knows time zones only with import _ "time/tzdata")`
	case strings.Contains(message, "Bad file number"): // which is all that time.LoadLocation says in a build without -trimpath
		return ` (a plugin has no files: use go:embed, and for time zones import _ "time/tzdata")`
	}
	return ""
}
