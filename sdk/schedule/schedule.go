// Package schedule gives an object a pass at the times of a cron schedule. Importing it also makes time.LoadLocation work
// in the whole plugin, for about 450 KB.
package schedule

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a guest has no files

	"github.com/robfig/cron/v3"

	"github.com/stagehost/stagehost/sdk"
)

// longestGap is more than lies between two times of any schedule, as that of 29 February.
const longestGap = 9 * 366 * 24 * time.Hour

// Schedule is a set of times. [Parse] makes one.
type Schedule struct {
	times cron.Schedule
	zone  *time.Location
}

// Parse takes a schedule and a time zone as a CronJob does, such as "0 3 * * *" or "@daily", and "Europe/Berlin". An empty
// zone is UTC. A time that the clocks skip in spring is left out, and one that they repeat in autumn comes twice.
func Parse(spec, timeZone string) (Schedule, error) {
	zone, err := time.LoadLocation(timeZone)
	if err != nil || timeZone == "Local" {
		return Schedule{}, fmt.Errorf("%q is not a time zone such as Europe/Berlin", timeZone)
	}
	spec = strings.TrimSpace(spec)
	if strings.Contains(spec, "TZ=") || strings.HasPrefix(spec, "@every") {
		return Schedule{}, fmt.Errorf(`%q is not a schedule such as "0 3 * * *"; TZ= and @every are not supported`, spec)
	}
	times, err := cron.ParseStandard(spec)
	if err != nil {
		return Schedule{}, fmt.Errorf(`%q is not a schedule such as "0 3 * * *": %w`, spec, err)
	}
	s := Schedule{times: times, zone: zone}
	if s.Next(time.Unix(0, 0)).IsZero() {
		return Schedule{}, fmt.Errorf("schedule %q names a day that never comes", spec)
	}
	return s, nil
}

// Next returns the first time after the given one.
func (s Schedule) Next(after time.Time) time.Time { return s.times.Next(after.In(s.zone)) }

// Previous returns the last time that is not after the given one.
func (s Schedule) Previous(now time.Time) (previous time.Time) {
	for window := time.Minute; previous.IsZero() && window < 2*longestGap; window *= 2 {
		for t := s.Next(now.Add(-window)); !t.IsZero() && !t.After(now); t = s.Next(t) {
			previous = t
		}
	}
	return previous
}

// Requeue asks for a pass at the schedule's next time, and returns the last that has come. Name the work after that, or
// store it, so that the work is done once however many passes there are.
func Requeue[P any](g *sdk.Group[P], s Schedule) (due time.Time) {
	now := time.Now()
	if next := s.Next(now); !next.IsZero() {
		g.RequeueAfter(next.Sub(now))
	}
	return s.Previous(now)
}
