package sandbox

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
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
	for label, want := range map[string]bool{
		"bwrap//&unpriv_bwrap (enforce)\n": true, "bwrap//&egressbox//&unpriv_bwrap (mixed)\n": true,
		"bwrap//&unpriv_bwrap (complain)\n": false, "egressbox (unconfined)\n": false, "": false,
	} {
		if deniesCapabilities(label) != want {
			t.Errorf("%q: want %v", label, want)
		}
	}
	for asked, want := range map[Backend]string{Bwrap: "--backend builtin", Auto: "sudo apparmor_parser -r"} {
		gaps := []Gap{{LayerSockets, "other"}, {LayerNesting, "cause"}}
		if adviseOnNesting(gaps, asked); gaps[0].Cause != "other" || !strings.HasSuffix(gaps[1].Cause, want) {
			t.Errorf("%s: %v", asked, gaps)
		}
	}
}
