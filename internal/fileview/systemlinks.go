package fileview

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

const systemLinkRule = "target of a system link"

// generatedData is what distributions build in /var at installation, and link to from deep in /usr and /etc.
var generatedData = [...]string{
	"/var/lib/sgml-base", "/var/lib/texmf", "/var/lib/ghostscript", "/var/lib/aspell", "/var/lib/ispell", "/var/lib/dictionaries-common",
	"/var/lib/ghc", "/var/lib/gems", "/var/lib/libreoffice", "/var/lib/ieee-data", "/var/lib/usbutils", "/var/lib/vim",
}

// linkFolders are where an administrator links to what is kept elsewhere. To search all of /usr would take seconds.
var linkFolders = [...]string{"/usr", "/usr/local", "/usr/local/bin", "/opt"}

// addSystemLinks shows what the system's links lead to, if that is a program or installed data and every user may read it.
// For other links, a failed command gets a hint.
func (b *builder) addSystemLinks() {
	if b.runDir != nil {
		return
	}
	for _, folder := range generatedData {
		if p := b.files.Resolve(b.in.systemRoot + folder); b.isPublic(p) {
			b.grantImplicit(systemLinkRule, p)
		}
	}
	for _, folder := range linkFolders {
		entries, _ := os.ReadDir(b.in.systemRoot + folder) // it may be absent
		for _, entry := range entries[:min(len(entries), maxToolEntries)] {
			if entry.Type()&fs.ModeSymlink != 0 {
				b.followSystemLink(filepath.Join(b.in.systemRoot+folder, entry.Name()))
			}
		}
	}
}

func (b *builder) followSystemLink(link string) {
	switch p := b.files.Resolve(link); {
	case !p.Exists() || b.trust.PlantedLink(p) != "":
	case b.visible(p.Path):
		b.keepLinks(p)
	case p.IsFile() && filepath.Base(filepath.Dir(link)) == "bin":
		b.showProgram(link, true)
	case b.isPublic(p) && (filepath.Dir(link) == b.in.systemRoot+"/usr" && filepath.Base(link) == "local" || b.files.Resolve(filepath.Join(p.Path, "bin")).IsFolder()):
		b.grantImplicit(systemLinkRule, p)
	}
}

func (b *builder) isPublic(p hosttrust.Resolved) bool {
	if !p.IsFolder() || fsutil.Within(p.Path, "/home") || fsutil.Within(p.Path, "/var/home") || b.Rules.At(p.Path).Private {
		return false
	}
	for folder := p.Path; folder != "/"; folder = filepath.Dir(folder) {
		if info := b.files.Lstat(folder).Info; info == nil || info.Mode()&0o005 != 0o005 {
			return false
		}
	}
	return true
}
