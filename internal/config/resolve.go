package config

import (
	"cmp"
	"os"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// A selection says which entries of the files apply.
type selection struct {
	project string
	profile Sourced[string]
}

// withProject returns a file's top level and its entries for the project. Those
// that name it through a link that a sandbox could have made are set apart.
func (m *merger) withProject(l *layer, project string) []*layer {
	layers := []*layer{l}
	for _, entry := range l.entriesOf(project) {
		if entry.name != project && m.inputs.request.Trust.PlantedLink(hosttrust.Resolve(entry.name)) != "" {
			m.tightenOnly = append(m.tightenOnly, entry.Value)
			m.noticef("%s: this project's entry only tightens, since a sandbox could have made a link on the way to %s; if you mean %s, name that", entry.Source, entry.name, project)
		} else {
			layers = append(layers, entry.Value)
		}
	}
	if len(layers) == 1 && project != "" {
		m.tightenOnly = append(m.tightenOnly, m.inputs.request.enclosingEntries(l, project)...)
	}
	return layers
}

// trustedLayers returns the top level of each file that may grant.
func (in *inputs) trustedLayers() []*layer {
	layers := []*layer{in.admin.layer, in.user.layer, in.inline}
	if in.trustsRepository {
		layers = append(layers, in.repository.layer)
	}
	return layers
}

func (in *inputs) profileNames() (names []string) {
	for _, l := range in.trustedLayers() {
		for _, entry := range l.profiles {
			names = append(names, entry.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (in *inputs) checkProfile(profile Sourced[string]) error {
	names := in.profiles
	if _, found := slices.BinarySearch(names, profile.Value); found || profile.Value == "" {
		return nil
	}
	if len(names) == 0 {
		return errorAt(profile.Source, `there is no profile %.80q; add it under "profiles" in %s`, profile.Value, in.user.path)
	}
	return errorAt(profile.Source, "there is no profile %.80q; %s", profile.Value, advice(profile.Value, names))
}

// resolve merges the layers in the order of their precedence.
func (in *inputs) resolve(chosen selection) (*Settings, error) {
	m := newMerger()
	m.inputs, m.Profile, m.Profiles = in, chosen.profile.Value, in.profiles
	m.Files = Files{Admin: in.admin.path, User: in.user.path, Repository: in.repository.path}
	if err := m.passOver(in.checkProfile(chosen.profile)); err != nil {
		return nil, err
	}
	admin, user, repository := &contributor{role: administrator}, &contributor{}, &contributor{}
	variables, flags := &contributor{role: invocation}, &contributor{role: invocation}
	vanished := &contributor{role: restricting, hasVanished: true}
	adminTightenOnly, tightenOnly := &contributor{role: restricting}, &contributor{role: restricting}

	m.merge(admin, m.withProject(in.admin.layer, chosen.project)...)
	adminEntries := len(m.tightenOnly)
	userLayers := m.withProject(in.user.layer, chosen.project)
	m.merge(user, userLayers[0])
	if in.trustsRepository {
		m.merge(repository, m.withProject(in.repository.layer, chosen.project)...)
	}
	m.merge(user, userLayers[1:]...)
	m.merge(admin, in.admin.profile(m.Profile)...)
	if in.trustsRepository {
		m.merge(repository, in.repository.profile(m.Profile)...)
	}
	m.merge(user, in.user.profile(m.Profile)...)
	inline := &contributor{}
	m.merge(inline, append(m.withProject(in.inline, chosen.project), in.inline.profile(m.Profile)...)...)
	m.merge(variables, in.variables)
	m.merge(flags, in.flags)
	if !in.trustsRepository {
		m.restrictBy(repository, in.repository.layer)
	}
	files := []*contributor{admin, user, inline, repository, vanished, adminTightenOnly, tightenOnly}
	for _, outer := range in.enclosing {
		files = append(files, &contributor{role: restricting})
		m.merge(files[len(files)-1], outer.layer)
		m.Isolation.Protected = append(m.Isolation.Protected, outer.protected...)
	}
	if in.vanished != nil {
		m.merge(vanished, append(m.withProject(in.vanished, chosen.project), in.vanished.profile(m.Profile)...)...)
		m.noticef("%s is empty or gone: its grants have ended, and its denials hold until it has settings again ({} will do)", in.user.path)
	}
	m.merge(adminTightenOnly, m.tightenOnly[:adminEntries]...)
	m.merge(tightenOnly, m.tightenOnly[adminEntries:]...)
	admin.denial, admin.confinement = cmp.Or(admin.denial, adminTightenOnly.denial), cmp.Or(admin.confinement, adminTightenOnly.confinement)
	m.Notices = slices.Concat(m.Notices, in.admin.notices, in.user.notices, in.repository.notices)
	m.Isolation.Protected = append(m.Isolation.Protected, in.repository.protected...)
	m.noticeBlankFile()

	m.settle()
	if err := m.atLaunchOnly(cmp.Or(m.passOver(m.holdAdministrator(admin)), m.passOver(m.checkFullAccess(flags, variables, repository)))); err != nil {
		return nil, err
	}
	if err := m.expandPresets(files...); err != nil {
		return nil, err
	}
	if err := cmp.Or(m.passOver(m.checkReviewer()), m.atLaunchOnly(m.checkPublished()), m.checkClients()); err != nil {
		return nil, err
	}
	return m.Settings, nil
}

func (m *merger) passOver(err error) error { return m.inputs.request.faults.passOver(err) }

// noticeBlankFile is for a file that was named, which a failed command may have left empty.
func (m *merger) noticeBlankFile() {
	in := m.inputs
	if !in.user.isBlank || in.isReload || in.user.path == os.DevNull {
		return
	}
	if _, namedBy, _ := in.request.userFile(); namedBy != "" {
		m.noticef("%s, which %s names, is empty, so none of your settings apply; write {} in it if you mean that", in.user.path, namedBy)
	}
}

// atLaunchOnly keeps a clash among keys that are fixed at launch from holding up those that are followed.
func (m *merger) atLaunchOnly(clash error) error {
	if clash == nil || !m.inputs.isReload {
		return clash
	}
	m.noticef("this command would not start now: %v", clash)
	return nil
}

func (m *merger) restrictBy(repository *contributor, top *layer) {
	repository.role = restricting
	m.merge(repository, top)
	if len(top.profiles) > 0 {
		repository.ignored = append(repository.ignored, change{key: "profiles", source: top.profiles[0].Source})
	}
	if len(top.projects) > 0 {
		repository.ignored = append(repository.ignored, change{key: "projects", source: top.projects[0].Source})
	}
	m.noticeIgnored(repository)
}

// settle fills in what can be known only after the last layer.
func (m *merger) settle() {
	m.Isolation.Mode.Source = m.SourceOf("isolation.mode")
	m.Credentials = keepLast(m.Credentials, func(c Credential) string { return c.Env })
	if m.inputs.request.Project == "" {
		m.dropDenialsOfUnseenWorkDir()
	}
	if m.gatesActions {
		actions := m.actions
		actions.PushFloor = m.actionFloors["actions.push"].Value
		actions.Branches = keepLast(actions.Branches, func(rule BranchRule) string {
			if rule.TightenOnly {
				return ""
			}
			return rule.Pattern
		})
		m.Actions = &actions
	}
}

// dropDenialsOfUnseenWorkDir keeps the relative denials only where a grant makes home a project.
func (m *merger) dropDenialsOfUnseenWorkDir() {
	files := &m.Filesystem
	shows := func(grant Path) bool {
		return fsutil.Within(hosttrust.Resolve(m.inputs.request.WorkDir).Path, hosttrust.Resolve(grant.Path).Path)
	}
	if slices.ContainsFunc(slices.Concat(files.AllowRead, files.AllowWrite), shows) {
		return
	}
	for _, list := range []*[]Path{&files.DenyRead, &files.DenyWrite, &m.Isolation.Protected} {
		*list = slices.DeleteFunc(*list, func(path Path) bool { return path.ofWorkDir })
	}
}

// holdAdministrator closes the ways round the administrator's denials.
func (m *merger) holdAdministrator(admin *contributor) error {
	if m.Isolation.Mode.Value == FullAccess && admin.confinement != "" {
		return errorAt(m.Isolation.Mode.Source, "full-access confines nothing, but the administrator asks for confinement at %s; choose another mode", admin.confinement)
	}
	if m.adminHoldsGlobs != "" && m.Filesystem.GlobsMatchExistingOnly {
		const name = "filesystem.globsMatchExistingOnly"
		m.noticef("%s: %s stays false, which the administrator set at %s", m.sources[name], name, m.adminHoldsGlobs)
		m.Filesystem.GlobsMatchExistingOnly, m.sources[name] = false, m.adminHoldsGlobs
	}
	if admin.denial == "" {
		return nil
	}
	if m.Isolation.Backend == sandbox.App && !m.adminChoseApp {
		return errorAt(m.SourceOf("isolation.backend"), "the app back end is no boundary, so it cannot hold the administrator's denial at %s; choose another", admin.denial)
	}
	for i, rule := range m.Commands {
		if rule.Outside && !m.adminCommands[rule.Source] {
			m.Commands[i].Outside = false
			m.noticef(`%s: "outside" is ignored, since the administrator's denial at %s would not hold there`, rule.Source, admin.denial)
		}
	}
	return nil
}

func (m *merger) checkFullAccess(flags, variables, repository *contributor) error {
	mode := m.Isolation.Mode
	if mode.Value != FullAccess {
		return nil
	}
	confinement := cmp.Or(flags.confinement, m.inputs.request.Flags.firstConfining())
	if mode.Source != "--sandbox" {
		// Where the mode is the variable's own, it is full-access and so is not counted here.
		confinement = cmp.Or(confinement, variables.confinement)
	}
	if confinement != "" {
		return errorAt(mode.Source, "full-access confines nothing, so %s would have no effect; drop that, or use --sandbox workspace-write", confinement)
	}
	if repository.denial != "" {
		m.noticef("%s: the repository's denials do not hold under full-access (%s)", repository.denial, mode.Source)
	}
	return nil
}

func (m *merger) checkReviewer() error {
	if m.Approvals.Reviewer != AutoReview {
		m.Approvals.ReviewerCommand = nil
	} else if len(m.Approvals.ReviewerCommand) == 0 {
		return errorAt(m.SourceOf("approvals.reviewer"), `auto_review needs approvals.reviewerCommand, such as ["~/bin/review"]`)
	}
	return nil
}

func (m *merger) checkPublished() error {
	if len(m.Network.Publish) == 0 {
		return nil
	}
	reached := newCoverIndex(localhostRules(m.Network.Policy.Allow))
	taken := map[uint16]Source{}
	for _, port := range m.Network.Publish {
		source := m.sources[itemKey("network.publish", port.String())]
		if other, ok := taken[port.Host]; ok {
			if err := m.passOver(errorAt(source, "the host's port %d is already published, for another port, by %s; choose a free one", port.Host, other)); err != nil {
				return err
			}
		}
		taken[port.Host] = source
		for _, number := range []uint16{port.Sandbox, port.Host} {
			if rule, ok := reached.coveringPorts("localhost", number, number); ok {
				fault := errorAt(source, "port %d cannot be published, since the rule %s (%s) leads that port to the host; drop one of the two", number, rule, rule.Source)
				if err := m.passOver(fault); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func localhostRules(rules []policy.Rule) (localhost []policy.Rule) {
	for _, rule := range rules {
		if _, _, ok := rule.LocalhostPorts(); ok {
			localhost = append(localhost, rule)
		}
	}
	return localhost
}
