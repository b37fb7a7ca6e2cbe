package autorun

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualListsTheTable(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/files.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, names := range table {
		if row := "| `" + strings.ReplaceAll(names, " ", "`, `") + "` |"; !strings.Contains(string(manual), row) {
			t.Errorf("docs/files.md lacks %s", row)
		}
	}
}
