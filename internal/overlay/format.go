package overlay

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const formatVersion = 1

// A rawText keeps its bytes in JSON, which would replace those that are not UTF-8.
type rawText string

func (r rawText) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(r))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (r *rawText) UnmarshalText(escaped []byte) error {
	text, err := strconv.Unquote(`"` + string(escaped) + `"`)
	*r = rawText(text)
	return err
}

type versioned[T any] struct {
	Version int `json:"v"`
	Data    T   `json:"data"`
}

func save[T any](path string, data T) error {
	content, err := json.Marshal(versioned[T]{formatVersion, data})
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(path, content, 0o600)
}

func load[T any](path string) (T, error) {
	var stored versioned[T]
	content, err := os.ReadFile(path)
	if err != nil {
		return stored.Data, err
	}
	err = json.Unmarshal(content, &stored)
	switch {
	case stored.Version > formatVersion:
		err = fmt.Errorf("%s has format %d; use the newer egressbox that wrote it", path, stored.Version)
	case err != nil:
		err = fmt.Errorf("%s is damaged: %w", path, err)
	case stored.Version != formatVersion:
		err = fmt.Errorf("%s is damaged: it has no format version", path)
	}
	return stored.Data, err
}
