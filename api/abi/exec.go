package abi

// ExecRequest is the request of kube_exec.
type ExecRequest struct {
	// Cluster is for later. The host refuses any of its fleet.
	Cluster string `json:"cluster,omitempty"`
	// Namespace defaults to the reconciled object's.
	Namespace string `json:"namespace,omitempty"`
	// Name is the Pod's. Container may be left out if it has only one.
	Name      string `json:"name"`
	Container string `json:"container,omitempty"`
	// Command is run with no shell. The API server's audit log shows it, so a secret belongs in Stdin.
	Command []string `json:"command"`
	Stdin   []byte   `json:"stdin,omitempty"`
}

// ExecResult is the result of kube_exec, whatever the exit code.
type ExecResult struct {
	ExitCode int    `json:"exitCode"`
	Stdout   []byte `json:"stdout"`
	Stderr   []byte `json:"stderr"`
}
