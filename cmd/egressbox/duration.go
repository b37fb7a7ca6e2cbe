package main

import (
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

// parseDuration is [time.ParseDuration] with days and weeks.
func parseDuration(flag, text string) (time.Duration, error) {
	hoursIn := map[byte]float64{'d': 24, 'w': 7 * 24}
	inHours := regexp.MustCompile(`[0-9.]+[dw]`).ReplaceAllStringFunc(text, func(part string) string {
		count, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part
		}
		return strconv.FormatFloat(count*hoursIn[part[len(part)-1]], 'f', -1, 64) + "h"
	})
	age, err := time.ParseDuration(inHours)
	if err != nil || age <= 0 {
		return 0, usagef("--%s takes a time above zero with its unit (s, m, h, d or w), such as 30m, 2h or 7d, and not %q", flag, text)
	}
	return age, nil
}

func defineDuration(flags *pflag.FlagSet, duration *time.Duration, name, usage string) {
	flags.Var(durationFlag{name, duration}, name, usage)
}

type durationFlag struct {
	name  string
	value *time.Duration
}

func (durationFlag) String() string { return "" }
func (durationFlag) Type() string   { return "duration" }

func (d durationFlag) Set(text string) (err error) {
	*d.value, err = parseDuration(d.name, text)
	return err
}
