package guest

import toolscache "k8s.io/client-go/tools/cache"

// The importer leaves this file out for a client-go before v0.36, which has no such interface.

// synced is done from the start, since the host calls a controller only once its watches are filled.
type synced struct{}

func (synced) Name() string { return "the host's cache" }

func (synced) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}

func (informerHandle) HasSyncedChecker() toolscache.DoneChecker { return synced{} }
func (registration) HasSyncedChecker() toolscache.DoneChecker   { return synced{} }
