// Package abi holds the wire types of version 1 of the interface between the Stagehost host and a plugin.
// docs/abi.md is the specification, and abi.schema.json has the same types for other languages.
// Payloads are JSON, and both sides ignore fields that they do not know.
package abi

// Version is the value of [Description.ABI] that this package describes.
const Version = 1

// The functions that a plugin exports.
const (
	ExportDescribe = "stagehost_describe"
	ExportRun      = "stagehost_run"
)
