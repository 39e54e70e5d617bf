package controller

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/catalog"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/kube/session"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// A trial is looked at every trialPoll, or every longTrialPoll while it waits for what may take long.
const (
	trialPoll     = 200 * time.Millisecond
	longTrialPoll = time.Second
)

// plugins keeps a Plugin object for each file, and has the catalog serve what the two ask for.
type plugins struct {
	*Controller
	loop    *loop[string]
	records records[v1alpha1.Plugin, *v1alpha1.Plugin]
	// mourned holds the plugins whose absence is reported. That is done once, so that two hosts which were given
	// different directories by mistake do not overwrite each other's reports for ever.
	mourned sync.Map
	// synced holds the NAME.yaml that each spec was last taken from.
	synced sync.Map
	// liveness holds what was last seen of each other shard's Lease.
	liveness sync.Map
	// lastSpecs holds the spec of each Plugin that was deleted, until its file is known to be gone too.
	lastSpecs sync.Map
	// removed holds the plugins that this host has seen deleted with their files.
	removed sync.Map
	// crdChecks holds each plugin's last crdCheck.
	crdChecks sync.Map
}

func newPlugins(c *Controller) *plugins {
	p := &plugins{Controller: c, loop: newLoop[string]("stagehost-plugins", c.log)}
	p.records.log = c.log
	return p
}

func (p *plugins) recordChanged(old, current *v1alpha1.Plugin) {
	if current == nil {
		p.lastSpecs.Store(old.Name, old)
		p.catalog.Record(old.Name, nil)
		p.loop.enqueue(old.Name)
		return
	}
	p.lastSpecs.Delete(current.Name)
	p.removed.Delete(current.Name)
	p.catalog.Record(current.Name, current)
	p.loop.enqueue(current.Name)
}

func (p *plugins) reconcile(ctx context.Context, session *session.Session, name string) (outcome, error) {
	obj := p.records.get(name)
	offer := p.catalog.Offer(name, obj)
	if obj == nil {
		// The file may have been removed a moment before the object, and not be missed yet.
		if _, err := os.Stat(offer.File.Path); errors.Is(err, fs.ErrNotExist) {
			p.remove(name)
			return outcome{forget: true}, nil
		}
		if offer.Loading {
			return outcome{}, nil
		}
	}
	obj, specErr, err := p.syncSpec(ctx, session, name, obj, offer)
	if obj == nil {
		return outcome{}, err
	}
	// An outage must neither stop a rollback nor count against the wanted version, so the catalog goes on as if
	// the file were still loading.
	offer.Loading = offer.Loading || err != nil

	last := p.catalog.Serving(name)
	evidence := p.types.evidenceOn(name, last)
	if last != nil && last.Current != nil && last.Canary == nil {
		var checkErr error
		evidence.CRDs, checkErr = p.checkCRDs(ctx, session, last.Current, false)
		if checkErr != nil {
			evidence.NotServed = cmp.Or(evidence.NotServed, "the host is "+checkErr.Error())
		}
	}
	own, others := p.options.Shard.standing(obj.Status)
	progress := p.catalog.Advance(catalog.Step{
		Plugin: obj, Offer: offer, SpecErr: specErr, Evidence: evidence, History: historyOf(obj, own), Others: others,
		Prepare: func(wanted *plugin.Version) error {
			refusal := p.prepareCRDs(ctx, session, obj, last, wanted)
			if kube.IsTransient(refusal) {
				err = refusal
			}
			return refusal
		},
	})
	if progress.Changed {
		p.types.pluginChanged(name, progress.Serving)
	}
	if err != nil {
		return outcome{}, err
	}
	crds, err := p.settleCRDs(ctx, session, obj, progress)
	if kube.IsTransient(err) {
		return outcome{}, err
	}
	progress.Refusal = cmp.Or(progress.Refusal, err)
	return p.report(ctx, session, obj, offer, progress, crds)
}

func (p *plugins) remove(name string) {
	last := p.catalog.Serving(name)
	if _, hadPlugin := p.lastSpecs.LoadAndDelete(name); hadPlugin {
		p.removed.Store(name, true)
	}
	p.catalog.Remove(name, false)
	p.crdChecks.Delete(name)
	forgetSeries("plugin", name)
	p.mourned.Delete(name)
	p.synced.Delete(name)
	p.types.pluginChanged(name, nil)
	if last != nil {
		p.log.Info("Plugin is removed", "plugin", name)
	}
}
