// Package passes tests sdktest.Cluster. It is a package of its own because a test binary can register one plugin.
package passes
