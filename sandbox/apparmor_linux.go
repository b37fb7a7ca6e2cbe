package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

const appArmorCause = "AppArmor restricts user namespaces, as on Ubuntu 23.10 and later"

// packagedPath is what the profile in packaging/apparmor attaches to.
const packagedPath = "/usr/bin/egressbox"

func ownAppArmorLabel() string {
	label, _ := os.ReadFile("/proc/self/attr/apparmor/current") // absent without AppArmor
	return string(label)
}

// deniesCapabilities knows the profile that bwrap's own stacks on all that it starts.
func deniesCapabilities(label string) bool {
	return strings.Contains(label, "unpriv_bwrap") && !strings.Contains(label, "(complain)")
}

// adviseOnNesting adds the fix, which only the host knows. Auto has already tried the built-in launcher.
func adviseOnNesting(gaps []Gap, asked Backend) {
	for i, gap := range gaps {
		if gap.Layer == LayerNesting && asked == Bwrap {
			gaps[i].Cause += "; use --backend builtin"
		} else if gap.Layer == LayerNesting {
			gaps[i].Cause += "; give this program a profile, once: " + installProfileCommand(readHostFacts().executable)
		}
	}
}

// installProfileCommand returns a shell command that lets the program use user namespaces, now and after a restart.
// It needs no file of ours, so it serves any program that is built on this package.
func installProfileCommand(program string) string {
	program = cmp.Or(program, packagedPath)
	var name, pattern strings.Builder
	for _, b := range []byte(program) {
		switch {
		case b == '/':
			name.WriteByte('.')
			pattern.WriteByte(b)
		case b == '.' || b == '-' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z':
			name.WriteByte(b)
			pattern.WriteByte(b)
		default:
			// Neither the shell nor AppArmor's patterns see more than text in these.
			fmt.Fprintf(&name, "_%02x", b)
			fmt.Fprintf(&pattern, `\%03o`, b)
		}
	}
	// Each copy gets a profile of its own, so that none takes another's away.
	const maxSuffix = 200
	profile := "egressbox"
	if program != packagedPath {
		profile += name.String()[max(0, name.Len()-maxSuffix):]
	}
	return fmt.Sprintf(`printf '%%s\n' 'abi <abi/4.0>, profile %[1]s "%[2]s" flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/%[1]s | sudo apparmor_parser -r`,
		profile, pattern.String())
}
