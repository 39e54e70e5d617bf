// Package sandbox runs Extism plugins under limits, with fresh memory for every pass. It knows nothing of Kubernetes.
//
// An [Engine] loads a [Module] once, and takes a snapshot after its start-up. Each pass borrows an [Instance] that
// starts from the snapshot and is rewound to it afterwards. It calls packages instrument and budget.
package sandbox
