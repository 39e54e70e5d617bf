package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagehost/stagehost/host"
)

func addWebhookFlags(cmd *cobra.Command, w *host.Webhooks) {
	flags := cmd.Flags()
	flags.StringVar(&w.BindAddress, "webhook-bind-address", "", "address for admission and conversion, such as :9443; 0 for off (default a free loopback port, if the API server is on loopback)")
	flags.StringVar(&w.URL, "webhook-url", "", "where the API server finds that address, such as https://host.example.com:9443")
	flags.StringVar(&w.CertDir, "webhook-cert-dir", "", "directory with tls.crt, tls.key and ca.crt (default the host makes and rotates its own)")
}

// ownNamespace is the Pod's, or else the one that was named for the Lease. A context's is the user's, not the host's.
func ownNamespace(ofLease string) string {
	if name, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace"); err == nil {
		return strings.TrimSpace(string(name))
	}
	return ofLease
}
