package main

import (
	"testing"
	"time"
)

func TestParseSince(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "30m": 30 * time.Minute, "2h": 2 * time.Hour, "7d": 7 * day, "1.5d": 36 * time.Hour, "1w2d12h": 9*day + 12*time.Hour,
		"7": 0, "0": 0, "0d": 0, "-1d": 0, "1d-1h": 0, "d": 0, "1.2.3d": 0, "1e3d": 0, "7days": 0, "999999999d": 0, "2026-01-01": 0,
	} {
		if got, err := parseDuration("since", text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
