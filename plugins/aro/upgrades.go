package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stagehost/stagehost/plugins/aro/internal/request"
)

const (
	versionsLife = time.Hour
	maxPages     = 20
)

// reportUpgrades lists the versions past the one reached, in the form that fit gives them. Fit returns nil for one
// that is no option. The list is a courtesy, so it stays as it is if Azure does not give it.
func (r *resource) reportUpgrades(ctx context.Context, fit func(request.Version) request.Version) {
	offered, err := r.offeredVersions(ctx)
	if err != nil {
		return
	}
	var upgrades []string
	for _, version := range offered {
		if version = fit(version); request.ParseVersion(r.status.Version).Before(version) {
			upgrades = append(upgrades, version.String())
		}
	}
	r.status.AvailableUpgrades = slices.Compact(upgrades)
}

func (r *resource) offeredVersions(ctx context.Context) (versions []request.Version, _ error) {
	spec := r.controlPlane.Spec
	path := "/subscriptions/" + spec.SubscriptionID + "/providers/Microsoft.RedHatOpenShift/locations/" + spec.Platform.Location + "/hcpOpenShiftVersions"
	key := path + "/" + spec.ChannelGroup
	if found, _ := r.azure.Cache.Get(key, &versions); found {
		return versions, nil
	}
	versions = []request.Version{}
	for next, pages := r.azure.URL(path), 0; next != "" && pages < maxPages; pages++ {
		var page struct {
			NextLink string `json:"nextLink"`
			Value    []struct {
				Name       string `json:"name"`
				Properties struct {
					ChannelGroup string `json:"channelGroup"`
					Enabled      bool   `json:"enabled"`
				} `json:"properties"`
			} `json:"value"`
		}
		if _, err := r.azure.Get(ctx, next, &page); err != nil {
			return nil, err
		}
		for _, item := range page.Value {
			name := strings.TrimSuffix(item.Name, "-"+spec.ChannelGroup) // which only those of stable lack
			if version := request.ParseVersion(name); version != nil && item.Properties.Enabled && item.Properties.ChannelGroup == spec.ChannelGroup {
				versions = append(versions, version)
			}
		}
		next = page.NextLink
	}
	slices.SortFunc(versions, slices.Compare)
	_ = r.azure.Cache.Set(key, versions, versionsLife)
	return versions, nil
}
