package sharedproxy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	const token = "0123456789abcdef"
	for content, fault := range map[string]string{
		token:                                    "",
		token + "\n":                             "",
		"\ufeff" + token + "\r\n":                "",
		"  " + token + " \n\n":                   "",
		"":                                       "has 0 characters",
		token[1:]:                                "has 15 characters",
		strings.Repeat(token, 16):                "has 256 characters",
		token + " " + token:                      "not one word",
		token + "\r\n\r\n" + token + "-next\r\n": "",
		token + "\nshort":                        "has 5 characters",
		strings.Repeat(token+"\n", 3):            "more than 2 tokens",
		"\xff\xfe0\x001\x00":                     "plain UTF-8",
		strings.Repeat("a", 5000):                "not a small file",
	} {
		path := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := readTokens(path)
		if fault == "" && (err != nil || got[0] != token || len(got) != strings.Count(content, token)) {
			t.Errorf("%q gives %q, %v", content, got, err)
		}
		if fault != "" && (err == nil || !strings.Contains(err.Error(), fault) || strings.Contains(err.Error(), token[1:])) {
			t.Errorf("%.40q gives %v, want %q and no token", content, err, fault)
		}
	}
	if _, err := readTokens(t.TempDir()); err == nil {
		t.Error("a folder passes for a token")
	}
}
