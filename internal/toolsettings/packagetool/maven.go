package packagetool

import (
	"cmp"
	"encoding/xml"
	"io"
	"path/filepath"
	"strings"
)

var mavenDialect = dialect{hostOnly: "localrepository proxies", addresses: "url", reference: "${env."}

// An element is one of settings.xml, which needs no attributes.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
}

func newElement(name, text string, children ...*element) *element {
	return &element{xml.Name{Local: name}, text, children}
}

// child returns an empty element if there is none at that path.
func (e *element) child(path ...string) *element {
	if len(path) == 0 {
		return e
	}
	for _, child := range e.Children {
		if child.XMLName.Local == path[0] {
			return child.child(path[1:]...)
		}
	}
	return &element{}
}

func (r *reader) readMaven() {
	path := r.inHome(".m2/settings.xml")
	if content, ok := r.readMavenFile(path); ok {
		r.put(path, path, content)
	}
	for _, folder := range filepath.SplitList(r.getenv("PATH")) {
		program, err := filepath.EvalSymlinks(filepath.Join(folder, "mvn"))
		if err != nil || !filepath.IsAbs(program) {
			continue
		}
		path := filepath.Join(program, "../../conf/settings.xml")
		if content, ok := r.readMavenFile(path); ok && !r.Shows(path) {
			r.putAbove(path, content)
		}
		break
	}
}

func (r *reader) readMavenFile(path string) (string, bool) {
	text, ok := r.text(path)
	if !ok {
		return "", false
	}
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.Entity = xml.HTMLEntity
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	var root element
	if decoder.Decode(&root) != nil {
		r.lose(path, "your settings in %s do not apply inside: it is not valid XML", path)
		return "", false
	}
	servers := root.child("servers")
	own := servers.Children
	servers.Children = nil
	urls := map[string]string{}
	filter{r, mavenDialect, path}.keepElement(&root, urls)
	for _, server := range own {
		if placeholder := r.placeholderAt(urls[strings.TrimSpace(server.child("id").Text)]); placeholder != "" {
			servers.Children = append(servers.Children, filter{r, mavenDialect, path}.signedInServer(server, placeholder))
		}
	}
	content, err := xml.MarshalIndent(root, "", "  ")
	return string(content) + "\n", err == nil
}

// keepElement filters in place, and notes the URL of each mirror and repository by its id.
func (f filter) keepElement(e *element, urls map[string]string) bool {
	name := e.XMLName.Local
	e.XMLName.Space, e.Text = "", strings.TrimSpace(e.Text)
	if len(e.Children) == 0 {
		var ok bool
		e.Text, ok = f.keep("", name, e.Text)
		return ok
	} else if among(name, f.hostOnly) {
		return false
	}
	var kept []*element
	for _, child := range e.Children {
		if f.keepElement(child, urls) {
			kept = append(kept, child)
		}
	}
	e.Children, e.Text = kept, ""
	// Maven ships a blocked mirror, which leads nowhere.
	if among(name, "mirror repository pluginrepository") && e.child("blocked").Text != "true" {
		urls[e.child("id").Text] = e.child("url").Text
		f.noteRegistries(e.child("url").Text)
	}
	return true
}

// signedInServer sends the placeholder as the host sends the secret: in a header, or as a password.
func (f filter) signedInServer(server *element, placeholder string) *element {
	id := newElement("id", strings.TrimSpace(server.child("id").Text))
	if header := server.child("configuration", "httpHeaders", "property"); len(header.Children) > 0 {
		if strings.HasPrefix(strings.TrimSpace(header.child("value").Text), "Bearer ") {
			placeholder = "Bearer " + placeholder
		}
		property := newElement("property", "", newElement("name", header.child("name").Text), newElement("value", placeholder))
		return newElement("server", "", id, newElement("configuration", "", newElement("httpHeaders", "", property)))
	}
	user, _ := f.keep("", "username", strings.TrimSpace(server.child("username").Text))
	return newElement("server", "", id, newElement("username", cmp.Or(user, "__token__")), newElement("password", placeholder))
}
