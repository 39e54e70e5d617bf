package wire

import "embed"

// Files is this package's source, for stagehost import to copy.
//
//go:embed wire.go finding.go launch.go
var Files embed.FS
