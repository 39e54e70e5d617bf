package main

import (
	"context"
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
)

func startEtcd(ctx context.Context, dir *stateDir) (*embed.Etcd, error) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir = dir.path("etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = anyPort, anyPort
	config.ListenPeerUrls, config.AdvertisePeerUrls = anyPort, anyPort
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway = false // it would dial port 0
	config.UnsafeNoFsync = true      // a throwaway cluster need not survive a power cut
	config.TickMs, config.ElectionMs = 20, 100
	config.LogLevel = "error"
	config.LogOutputs = []string{dir.path("cluster.log")}

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, nil
	case err = <-etcd.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	etcd.Close()
	return nil, err
}
