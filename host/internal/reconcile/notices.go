package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/host/internal/children/childset"
	"github.com/stagehost/stagehost/host/internal/kube"
	"github.com/stagehost/stagehost/host/internal/metrics"
)

// maxNamedChildren keeps an Event within its size. The log has them all.
const maxNamedChildren = 10

// noticeText is how the host tells of one type of notice.
type noticeText struct {
	// format has the children as its first argument, and the first detail as its second.
	format string
	// action is the metric's label, for what is done once. The rest stand, and are told when they change.
	action string
	// holds is set if the object needs another pass when a plugin is promoted or loaded.
	holds bool
}

var noticeTexts = map[childset.NoticeType]noticeText{
	childset.Pruned:            {action: "prune", format: "deleted %[1]s, which the object no longer has"},
	childset.DeletedWithParent: {action: "delete", format: "deleted %[1]s with the object"},
	childset.Replaced:          {action: "recreate", format: "deleted %[1]s to create it again, since a field that cannot change has a new value"},
	childset.Orphaned:          {action: "orphan", format: "left %[1]s in place and no longer manages it, as was asked"},
	childset.Taken:             {action: "release", format: "left %[1]s to the other controller that owns it"},

	childset.PruneHeld:      {holds: true, format: "keeps what is no longer applied while a rollout holds pruning: %[1]s; see: kubectl get plugins -o wide"},
	childset.DeleteHeld:     {holds: true, format: "does not delete %[1]s until the new version is promoted, since the last good one would not"},
	childset.ProtectionKept: {holds: true, format: "keeps %[1]s safe from what the new version applies, until that is promoted; to keep it so, put the old version back"},
	childset.PluginMissing: {holds: true, format: "prunes nothing, since plugin %[2]s made %[1]s and is not loaded; " +
		"put it back, or delete its Plugin, which you may have to create first"},
	childset.FieldsKept:   {format: "keeps %[1]s wider than it is applied, since otherwise it would %[2]s; to let it, remove its annotation stagehost.dev/widened"},
	childset.OwnerDropped: {format: "left the owner reference to the object out of %[1]s, since %[2]s"},
	childset.RepairFailed: {format: "cannot repair the owner reference or label of %[1]s: %[2]s"},
	childset.ListFailed:   {format: "may leave some children unpruned: %[2]s"},
}

// reportNotices tells of what the pass did to children, and reports whether it held anything back.
func (p *pass) reportNotices() (isHeld bool) {
	notices := p.children.Notices()
	if !p.reconciler.IsPreview && !p.isPaused() {
		p.reconciler.tell(p.parent.object(), p.request.State, notices)
		p.countRepairs(notices)
	}
	return slices.ContainsFunc(notices, func(n childset.Notice) bool { return noticeTexts[n.What].holds })
}

func (r *Reconciler) tell(parent *kube.Object, state *ObjectState, notices []childset.Notice) {
	last := state.lastNotices
	state.lastNotices = nil
	if len(notices) == 0 {
		return
	}
	slices.SortFunc(notices, func(a, b childset.Notice) int { return strings.Compare(a.Subject(), b.Subject()) })
	byType := map[childset.NoticeType][]childset.Notice{}
	for _, notice := range slices.Compact(notices) {
		byType[notice.What] = append(byType[notice.What], notice)
	}
	delete(byType, childset.Repaired)

	state.lastNotices = map[childset.NoticeType]string{}
	for _, what := range slices.Sorted(maps.Keys(byType)) {
		var names []string
		for _, notice := range byType[what] {
			names = append(names, notice.Subject())
		}
		text := noticeTexts[what]
		message := "the host " + fmt.Sprintf(text.format, listOf(names, maxNamedChildren), byType[what][0].Detail)
		if text.action != "" {
			metrics.ChildrenRemoved.WithLabelValues(r.Type, text.action).Add(float64(len(names)))
			r.Log.Info("Children are removed", "object", parent.Key(), "action", text.action, "children", names)
			r.Events.Normal(parent, string(what), message)
			continue
		}
		state.lastNotices[what] = message
		if message == last[what] {
			continue
		}
		r.Log.Info("Children need attention", "object", parent.Key(), "reason", string(what), "detail", message)
		if text.holds && what != childset.PluginMissing {
			r.Events.Normal(parent, string(what), message)
		} else {
			r.Events.Warning(parent, string(what), message)
		}
	}
}

// listOf names the first few, and counts the rest.
func listOf(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// countRepairs slows the passes of an object whose child another controller keeps changing.
func (p *pass) countRepairs(notices []childset.Notice) {
	i := slices.IndexFunc(notices, func(n childset.Notice) bool { return n.What == childset.Repaired })
	if i < 0 {
		return
	}
	ranDry := p.request.State.repairChurn.spend(time.Now())
	if !ranDry {
		return
	}
	const format = "the host keeps repairing %s, in %s, so passes are slowed to one in %s; stop the other writer, or leave the field to it with ignoreFields"
	repaired := notices[i]
	p.reconciler.Log.Info("Another writer keeps changing a child", "object", p.request.Key, "child", repaired.Subject(), "field", repaired.Detail)
	p.reconciler.Events.Warning(p.parent.object(), "ChildContested", fmt.Sprintf(format, repaired.Detail, repaired.Subject(), churnInterval))
}
