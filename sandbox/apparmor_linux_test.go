package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// printedProfile runs the part of the command that needs no root.
func printedProfile(t *testing.T, program string) string {
	t.Helper()
	printing, rest, _ := strings.Cut(installProfileCommand(program), " | ")
	if !regexp.MustCompile(`^sudo tee /etc/apparmor\.d/egressbox[\w.-]{0,200} \| sudo apparmor_parser -r$`).MatchString(rest) {
		t.Errorf("%q: the command ends in %q", program, rest)
	}
	output, err := exec.Command("sh", "-c", printing).Output()
	must(t, err)
	return strings.TrimSpace(string(output))
}

func TestThePrintedProfileIsTheShippedOne(t *testing.T) {
	shipped, err := os.ReadFile("../packaging/apparmor/egressbox")
	must(t, err)
	rules := regexp.MustCompile(`(?m)^#.*|include if exists .*`).ReplaceAllString(string(shipped), "")
	if got, want := printedProfile(t, packagedPath), strings.Join(strings.Fields(rules), " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPathStaysTextInTheProfile(t *testing.T) {
	for program, want := range map[string]string{
		`/a'b"$(c)/**{,}`:              `"/a\047b\042\044\050c\051/\052\052\173\054\175"`,
		"/é\n":                         `"/\303\251\012"`,
		"/" + strings.Repeat("x", 250): `"/` + strings.Repeat("x", 250) + `"`,
	} {
		if got := printedProfile(t, program); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s in it", got, want)
		}
	}
}

func TestNestingUnderBwrapsProfileIsWarnedOf(t *testing.T) {
	failures := []failure{{Builtin, fmt.Errorf("mount: %w", syscall.EACCES)}}
	if gaps := nestingGaps(failures, hostFacts{appArmorRestricts: "1"}); len(gaps) != 1 || !strings.HasSuffix(gaps[0].Cause, "once: "+installProfileCommand("")) {
		t.Errorf("restricted: %v", gaps)
	}
	if gaps := nestingGaps(failures, hostFacts{}); gaps != nil {
		t.Errorf("not restricted: %v", gaps)
	}
}
