// Package stagehost exports nothing. Plugins use package sdk, and programs that embed the host use package host.
package stagehost

import (
	"embed"

	"github.com/stagehost/stagehost/internal/sdksource"
)

// Only a package at the root can embed these.
//
//go:embed LICENSE go.mod go.sum api/abi sdk internal/codec internal/memo internal/testwire
var sdkSource embed.FS

func init() { sdksource.Files = sdkSource }
