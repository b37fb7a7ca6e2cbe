package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/egressbox/egressbox/internal/config"
)

const (
	// Each grant is held against each denial.
	maxValues = 10_000
	maxDepth  = 32
)

func (j *job) decode(path string, peer config.Peer, content []byte) (value, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	var tree any
	switch {
	case err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		err = fmt.Errorf("%s: this is not UTF-8 text; save the file with the encoding UTF-8", path)
	case peer == config.Codex:
		tree, err = decodeTOML(path, text)
	case peer == config.Smokescreen:
		tree, err = decodeYAML(path, text)
	default:
		if tree, err = config.ReadPeerJSON(path, text); err != nil && !bytes.Contains(text, []byte("{")) {
			err = notRecognized(path)
		}
	}
	if err != nil && (peer == config.Codex || peer == config.Smokescreen) {
		err = fmt.Errorf("%w%s", err, likelyCause(text, peer))
	}
	if err == nil && count(tree, 0) > maxValues {
		err = tooMany(path)
	}
	return value{job: j, raw: tree, seen: map[string]bool{}}, err
}

// likelyCause names what a parser's own words leave the user to guess.
func likelyCause(text []byte, peer config.Peer) string {
	switch has := func(part string) bool { return bytes.Contains(text, []byte(part)) }; {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return "; this looks like a Markdown code fence, so delete the lines that start with ```"
	case has("\r") && !has("\n"):
		return "; save the file with a line feed at the end of each line"
	case has("\u00a0"):
		return "; the file has a no-break space (U+00A0), so type a plain one there"
	case peer == config.Smokescreen && has("\n\t"):
		return "; YAML is indented with spaces, not tabs"
	}
	return ""
}

func tooMany(path string) error {
	return fmt.Errorf("%s has more than %d values, or more than %d levels; take out what is not about access", path, maxValues, maxDepth)
}

// crowded spares the parsers a text that cannot be within the limits, since both compare each key with its siblings.
func crowded(text []byte, afterKey string) bool {
	return bytes.Count(text, []byte(afterKey)) > 2*maxValues
}

func decodeTOML(path string, text []byte) (any, error) {
	if crowded(text, "=") || crowded(text, "[") {
		return nil, tooMany(path)
	}
	var tree map[string]any
	err := toml.Unmarshal(text, &tree)
	if fault, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := fault.Position()
		return nil, fmt.Errorf("%s:%d: %w", path, line, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tree, nil
}

func decodeYAML(path string, text []byte) (tree any, err error) {
	if crowded(text, ":") {
		return nil, tooMany(path)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err = decoder.Decode(&tree); err == nil {
		var more any
		if err = decoder.Decode(&more); more != nil {
			err = errors.New("there is a second document after ---; import each by itself")
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tree, nil
}

// count gives more than the limit for a tree that is too deep.
func count(tree any, depth int) int {
	if depth > maxDepth {
		return maxValues + 1
	}
	total := 1
	switch tree := tree.(type) {
	case map[string]any:
		for _, child := range tree {
			total += count(child, depth+1)
		}
	case []any:
		for _, child := range tree {
			total += count(child, depth+1)
		}
	}
	return total
}
