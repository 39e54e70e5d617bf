package host_test

import (
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/stagehost/stagehost/host"
	"github.com/stagehost/stagehost/host/fleet"
)

// The host runs beside a program's own controllers, and starts and stops with their manager.
func Example() {
	config := &rest.Config{Host: "https://127.0.0.1:6443"} // a program would use ctrl.GetConfigOrDie()
	mgr, err := manager.New(config, manager.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		panic(err)
	}
	// With a fleet, plugins reach the clusters of Cluster API too.
	workloads, err := fleet.New(fleet.Options{Source: fleet.ClusterAPI})
	if err != nil {
		panic(err)
	}
	if err := workloads.SetupWithManager(mgr); err != nil {
		panic(err)
	}
	h, err := host.New(host.Options{Workers: 8, Fleet: workloads})
	if err != nil {
		panic(err)
	}
	if err := h.SetupWithManager(mgr); err != nil {
		panic(err)
	}

	// It is ready some time after mgr.Start.
	fmt.Println(h.Ready(nil))
	// Output: the host has not reached the API server
}
