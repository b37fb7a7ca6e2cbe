package fileview

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

const maxKeySize = 64 << 10

func (b *builder) hasSSHAgent() bool { return b.socketGranted(b.getenv("SSH_AUTH_SOCK")) }

// prepareSigning says beforehand why git will refuse to commit, since the signing programs do not.
func (c *gitCopier) prepareSigning() (settings []project.Setting) {
	key, format := c.last["user.signingkey"], cmp.Or(c.last["gpg.format"].Value, "openpgp")
	if !key.Holds {
		c.standInForKey(key.Value) // the repository's own
	}
	var socket string
	switch path := c.fromHome(key.Value); {
	case format == "ssh" && c.last["gpg.ssh.program"].Value == "" && !c.hasSSHAgent() && (!filepath.IsAbs(path) || !c.isShown(path)):
		socket = cmp.Or(c.getenv("SSH_AUTH_SOCK"), "ssh-agent's socket")
		// Some gits, such as 2.39, make an unsigned tag when ssh-keygen fails, so it must not get that far.
		settings = []project.Setting{{Section: "user", Key: "signingkey"}}
		if key.File != "" && !key.Holds { // the repository's key would win
			settings = []project.Setting{{Section: "gpg", Subsection: "ssh", Key: "program", Value: "/ssh-agent-is-not-granted"}}
		}
	case format == "openpgp" && c.gpgAgent() == "" && !c.visible(c.gpgHome()):
		socket = "the path that `gpgconf --list-dirs agent-extra-socket` prints"
	}
	if socket != "" && (c.last["commit.gpgsign"].IsTrue() || c.last["tag.gpgsign"].IsTrue()) {
		c.notice("git is set to sign, which fails inside until the agent is granted: add %s to network.allowUnixSockets", socket)
	}
	return settings
}

// standInForKey puts the public half of an SSH key in the place of its file, which
// makes ssh and ssh-keygen turn to the agent. It returns the path to use inside.
func (c *gitCopier) standInForKey(spelled string) string {
	path := c.fromHome(spelled)
	if !filepath.IsAbs(path) || !c.hasSSHAgent() {
		return spelled
	}
	p := c.files.Resolve(path)
	if !p.IsFile() || c.visible(p.Path) || c.trust.PlantedLink(p) != "" || c.runDir != nil && !fsutil.Within(p.Path, c.home) {
		return spelled
	}
	public := publicSSHKey(p.Path)
	if beside := c.files.Resolve(path + ".pub"); public == nil && c.trust.PlantedLink(beside) == "" {
		public = publicSSHKey(beside.Path)
	}
	if public == nil {
		c.notice("the agent cannot be asked for the key %s, whose public half is unknown; make it with: ssh-keygen -y -f KEY >KEY.pub", path)
		return spelled
	}
	c.keepLinks(p)
	c.made[p.Path] = public
	if c.runDir != nil {
		return c.inEmptyHome(p.Path)
	}
	return spelled
}

func (c *gitCopier) standInForIdentities(sshCommand string) {
	words := strings.Fields(strings.NewReplacer("$HOME/", "~/", `"`, "", "'", "", "IdentityFile=", "-i ").Replace(sshCommand))
	for i := 1; i < len(words); i++ {
		if words[i-1] == "-i" {
			c.standInForKey(words[i])
		}
	}
}

// publicSSHKey reads a public key's file, or the clear part of a private one in OpenSSH's format.
func publicSSHKey(path string) []byte {
	content, _ := fsutil.ReadSmall(path, maxKeySize)
	var key []byte
	if block, _ := pem.Decode(content); block != nil {
		rest, ok := bytes.CutPrefix(block.Bytes, []byte("openssh-key-v1\x00"))
		for range 3 { // the cipher, and the name and options of the key derivation
			_, rest = cutSSHString(rest)
		}
		if ok && len(rest) > 4 {
			key, _ = cutSSHString(rest[4:]) // after the number of keys
		}
	} else if words := strings.Fields(string(content)); len(words) > 1 {
		key, _ = base64.StdEncoding.DecodeString(words[1])
	}
	kind, _ := cutSSHString(key)
	if !slices.ContainsFunc([]string{"ssh-", "ecdsa-", "sk-"}, func(start string) bool { return bytes.HasPrefix(kind, []byte(start)) }) {
		return nil
	}
	return []byte(string(kind) + " " + base64.StdEncoding.EncodeToString(key) + "\n")
}

func cutSSHString(data []byte) (text, rest []byte) {
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return nil, nil
	}
	end := 4 + binary.BigEndian.Uint32(data)
	return data[4:end], data[end:]
}

const gpgSocket = "S.gpg-agent"

// gpgAgent returns the granted socket of a gpg-agent, or "".
func (b *builder) gpgAgent() string {
	for _, granted := range b.Plan.Sockets {
		for _, socket := range []string{granted, filepath.Join(granted, gpgSocket)} {
			if name := filepath.Base(socket); (name == gpgSocket || name == gpgSocket+".extra") && b.socketGranted(socket) {
				return socket
			}
		}
	}
	return ""
}

func (b *builder) gpgHome() string {
	if moved := b.getenv("GNUPGHOME"); filepath.IsAbs(moved) {
		return filepath.Clean(moved)
	}
	return filepath.Join(b.dirs.Home, ".gnupg")
}

// gpgKeyChoices are the options of gpg.conf that choose the key and the digest.
var gpgKeyChoices = []string{"default-key", "local-user", "digest-algo", "personal-digest-preferences"}

// addPublicKeyring gives gpg what it needs to sign through a granted agent.
func (b *builder) addPublicKeyring() {
	agent, home := b.gpgAgent(), b.files.Resolve(b.gpgHome())
	if agent == "" || b.visible(home.Path) || b.trust.PlantedLink(home) != "" {
		return
	}
	if b.denied(filepath.Join(home.Path, "pubring.kbx")) {
		b.notice("gpg cannot use its agent, since denyRead covers the public keys in %s; deny only private-keys-v1.d there", home.Path)
		return
	}
	b.keepLinks(home)
	// gpg looks in one or the other, by who owns /run/user/UID.
	for _, folder := range []string{home.Path, filepath.Dir(agent)} {
		if usual := filepath.Join(folder, gpgSocket); usual != agent {
			b.links[usual] = agent
		}
	}
	for _, name := range []string{"pubring.kbx", "pubring.gpg", "trustdb.gpg", "common.conf", "public-keys.d/pubring.db"} {
		b.grantImplicit("gpg-agent's public keys", b.files.Resolve(filepath.Join(home.Path, name)))
	}
	if b.runDir != nil && !fsutil.Within(home.Path, b.home) {
		return
	}
	path := filepath.Join(home.Path, "gpg.conf")
	content, _ := fsutil.ReadSmall(path, maxKeySize)
	chosen := []byte("no-auto-check-trustdb\n") // which is read-only
	for line := range bytes.Lines(content) {
		if words := strings.Fields(string(line)); len(words) > 1 && slices.Contains(gpgKeyChoices, words[0]) {
			chosen = append(chosen, line...)
		}
	}
	if !b.visible(path) {
		b.made[path] = chosen
	}
}
