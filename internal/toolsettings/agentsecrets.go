package toolsettings

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

// namedValues are the objects in agents' settings that hold variables or headers.
var namedValues = [...]string{"env", "environment", "set", "headers", "http_headers", "query_params"}

// ruleSets are those whose names are patterns, such as "cat *secret", with a decision each.
var ruleSets = [...]string{"permission", "permissions"}

// A scrubber takes the secrets out of an agent's settings, and notes the commands in them.
type scrubber struct {
	// leftOut are the places where a secret was.
	leftOut  []string
	commands []string
}

func (s *scrubber) object(path []string, object seed.Object) seed.Object {
	clean := seed.Object{}
	for _, member := range object {
		at := append(slices.Clip(path), sensitive.Redact(member.Name))
		if isSecretMember(path, member.Name, seed.As[string](member.Value)) {
			s.leaveOut(at)
		} else {
			clean = append(clean, seed.Member{Name: at[len(path)], Value: s.value(at, member.Value)})
		}
	}
	return clean
}

func isSecretMember(path []string, name, text string) bool {
	isReference := strings.Contains(text, "${") || strings.Contains(text, "{env:") || strings.Contains(text, "{file:") || strings.HasPrefix(strings.TrimPrefix(text, "Bearer "), "$")
	switch {
	case text == "" || isReference || slices.ContainsFunc(ruleSets[:], func(set string) bool { return slices.Contains(path, set) }):
		return false
	case len(path) > 0 && slices.Contains(namedValues[:], path[len(path)-1]):
		return sensitive.Pair(name, text)
	}
	return sensitive.Setting(name)
}

func (s *scrubber) value(path []string, value json.RawMessage) json.RawMessage {
	switch value[0] {
	case '{':
		return seed.JSON(s.object(path, seed.As[seed.Object](value)))
	case '[':
		elements, flag := seed.As[[]json.RawMessage](value), ""
		for i, element := range elements {
			text := seed.As[string](element)
			if strings.HasPrefix(flag, "-") && sensitive.Setting(flag) && text != "" && !strings.ContainsAny(text[:1], "-${") {
				elements[i] = seed.JSON(sensitive.Redacted)
				s.leaveOut(path)
			} else {
				elements[i] = s.value(path, element)
			}
			flag = text
		}
		return seed.JSON(elements)
	case '"':
		text := seed.As[string](value)
		if slices.Contains([]string{"command", "args", "bash", "notify", "plugin"}, path[len(path)-1]) {
			s.commands = append(s.commands, text)
		}
		if clean := sensitive.Redact(text); clean != text {
			s.leaveOut(path)
			return seed.JSON(clean)
		}
	}
	return value
}

func (s *scrubber) leaveOut(path []string) {
	if place := strings.Join(path, "."); !slices.Contains(s.leftOut, place) {
		s.leftOut = append(s.leftOut, place)
	}
}
