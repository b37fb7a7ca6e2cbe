package broker

import (
	"net/http"

	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/config"
)

// writeToRelease is write for a release. An edit need not show the tag that it would make, so the forge is asked.
func (x *exchange) writeToRelease(writes []github.Write) (*http.Response, error) {
	if len(writes) == 0 {
		if !x.usesApp() {
			return x.forward(nil)
		}
		// Generating notes saves nothing, but GitHub does it only for a token that can write.
		writes = []github.Write{{Action: github.OtherWrite, NeedsContents: true}}
	}
	for i, write := range writes {
		if !write.UnknownTag || x.actions.forbids(github.Write{Action: github.OtherWrite}) {
			continue
		}
		// Another request could change the tag before this one goes, but that is judged as a push of the new tag.
		var release github.Release
		if err := x.lookUp(ownRead{method: http.MethodGet, path: x.path.Segments, access: x.actions.draftAccess()}, &release); err != nil {
			return nil, refuse("this call could make the release's tag, but %s; name the tag in tag_name", clip(err.Error()))
		}
		writes[i] = release.PushTag(write.Repository)
	}
	if err := x.approve(writes, x.summary()); err != nil {
		return nil, err
	}
	x.actions.wroteRelease.Store(true)
	return x.forward(writes)
}

// draftAccess returns what an App's token is fit for when it reads releases. GitHub hides
// drafts from one that cannot write, so they show only to a run that may write releases.
func (p *actionPolicy) draftAccess() []github.Write {
	choice := p.settings.Load().OtherWrite
	if p.readOnly || choice == config.Deny || choice != config.Allow && !p.wroteRelease.Load() {
		return nil
	}
	return []github.Write{{NeedsContents: true}}
}
