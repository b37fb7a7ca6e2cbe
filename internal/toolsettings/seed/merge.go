package seed

import (
	"encoding/json"
	"slices"
)

// commandLines are lists whose elements mean nothing apart.
var commandLines = [...]string{"args", "command", "notify"}

// Merge takes out of kept what was brought last time, and puts in what is brought now, which wins.
// What the tool has added stays. It goes no deeper than the brought values, since kept is hostile.
func Merge(kept, last, now Object) (merged Object) {
	for _, member := range kept {
		if now.index(member.Name) < 0 {
			if value := mergeValue(member.Name, member.Value, last.Get(member.Name), nil); value != nil {
				merged = append(merged, Member{member.Name, value})
			}
		}
	}
	for _, member := range now {
		merged = append(merged, Member{member.Name, mergeValue(member.Name, kept.Get(member.Name), last.Get(member.Name), member.Value)})
	}
	return merged
}

// mergeValue returns nil if nothing is left.
func mergeValue(name string, kept, last, now json.RawMessage) json.RawMessage {
	brought := now
	if brought == nil {
		brought = last
	}
	switch {
	case brought == nil:
		return kept
	case kept == nil:
		return now
	case brought[0] == '{' && kept[0] == '{':
		if merged := Merge(As[Object](kept), As[Object](last), As[Object](now)); len(merged) > 0 {
			return JSON(merged)
		}
	case brought[0] == '[' && kept[0] == '[' && !slices.Contains(commandLines[:], name):
		if merged := mergeLists(As[[]json.RawMessage](kept), As[[]json.RawMessage](last), As[[]json.RawMessage](now)); len(merged) > 0 {
			return JSON(merged)
		}
	case now == nil && Canonical(kept) != Canonical(last):
		return kept
	}
	return now
}

func mergeLists(kept, last, now []json.RawMessage) []json.RawMessage {
	isBrought := map[string]bool{}
	for _, element := range slices.Concat(last, now) {
		isBrought[Canonical(element)] = true
	}
	return append(now, slices.DeleteFunc(kept, func(element json.RawMessage) bool { return isBrought[Canonical(element)] })...)
}

// Canonical spells JSON with sorted names and no space.
func Canonical(value json.RawMessage) string { return string(JSON(As[any](value))) }
