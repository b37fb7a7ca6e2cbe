package sandbox

import (
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func TestMain(m *testing.M) {
	Init()
	testneed.Signals()
	os.Exit(m.Run())
}
