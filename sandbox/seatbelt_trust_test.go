package sandbox

import (
	"strings"
	"testing"
)

func TestTheTrustServiceIsClosedUnlessAskedFor(t *testing.T) {
	for _, asked := range []bool{false, true} {
		rendered, err := renderProfile(Plan{TrustService: asked}, surroundings{proxyPort: 4000})
		if err != nil || strings.Contains(rendered.text.String(), "com.apple.trustd.agent") != asked {
			t.Errorf("asked for: %v; error: %v", asked, err)
		}
	}
}

func TestFileEventsAreClosedUnlessAskedFor(t *testing.T) {
	for _, asked := range []bool{false, true} {
		rendered, err := renderProfile(Plan{FileEvents: asked}, surroundings{proxyPort: 4000})
		if err != nil || strings.Contains(rendered.text.String(), "com.apple.FSEvents") != asked {
			t.Errorf("asked for: %v; error: %v", asked, err)
		}
	}
}
