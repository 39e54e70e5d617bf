package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestTheTimesAroundNow(t *testing.T) {
	for _, c := range []struct{ spec, zone, now, previous, next string }{
		{"0 3 * * *", "", "2026-01-10T03:00:00Z", "2026-01-10T03:00:00Z", "2026-01-11T03:00:00Z"},
		{" 0 3 * * *\n", "Europe/Berlin", "2026-07-10T00:59:59Z", "2026-07-09T01:00:00Z", "2026-07-10T01:00:00Z"},
		{"@hourly", "Asia/Kolkata", "2026-01-10T03:00:00Z", "2026-01-10T02:30:00Z", "2026-01-10T03:30:00Z"},
		{"30 2 * * *", "Europe/Berlin", "2026-03-29T12:00:00Z", "2026-03-28T01:30:00Z", "2026-03-30T00:30:00Z"},
		{"30 2 * * *", "Europe/Berlin", "2026-10-25T01:00:00Z", "2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"},
		{"0 0 29 2 *", "UTC", "2027-06-01T00:00:00Z", "2024-02-29T00:00:00Z", "2028-02-29T00:00:00Z"},
	} {
		s, err := Parse(c.spec, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, c.now)
		previous, next := s.Previous(now).UTC().Format(time.RFC3339), s.Next(now).UTC().Format(time.RFC3339)
		if previous != c.previous || next != c.next {
			t.Errorf("%+v: %s and %s", c, previous, next)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct{ spec, zone, want string }{
		{"", "", "is not a schedule"}, {"0 0 3 * * *", "", "exactly 5 fields"}, {"TZ=UTC", "", "not supported"},
		{"@every 1h", "", "not supported"}, {"0 0 30 2 *", "", "never comes"}, {"@daily", "Berlin", "is not a time zone"},
	} {
		if _, err := Parse(c.spec, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("*/5 1-3 * jan mon")
	f.Fuzz(func(t *testing.T, spec string) {
		s, err := Parse(spec, "Europe/Berlin")
		if now := time.Unix(1_800_000_000, 0); err == nil && !s.Next(s.Previous(now)).After(now) {
			t.Errorf("%q has a time between %s and now", spec, s.Previous(now))
		}
	})
}
