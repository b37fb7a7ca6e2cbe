//go:build unix

package packagetool

import (
	"net/url"
	"strings"
	"testing"
)

const home = "/home/me"

// bring reads from files, by their names in home, and returns all that a sandbox would get, and the hosts and notices.
func bring(preset string, files map[string]string, environ ...string) string {
	found := Read(preset, Host{
		Home: home, Project: home + "/work/app", Environ: environ,
		Read: func(path string) ([]byte, bool) {
			content, ok := files[strings.TrimPrefix(path, home+"/")]
			return []byte(content), ok
		},
		CouldWrite: func(path string) bool { return strings.Contains(path, "/planted/") },
		Placeholder: func(registry *url.URL) string {
			return map[string]string{"corp.test": "PLACEHOLDER"}[registry.Host]
		},
	})
	all := found.Netrc
	for path, content := range found.Files {
		all += "file " + strings.TrimPrefix(path, home+"/") + "\n" + string(content)
	}
	for name, value := range found.Variables {
		all += name + "=" + value + "\n"
	}
	for _, registry := range found.Registries {
		if registry.IsUsers {
			all += "allow " + registry.URL.Host + "\n"
		}
	}
	return all + "notices: " + strings.Join(found.Notices, "\n")
}

var samples = []struct {
	preset, file, content string
	environ, want, lacks  []string
}{
	{
		preset: "npm", file: ".npmrc",
		content: "\ufeffignore-scripts = true\r\nmin-release-age=7 ; days\r\n# //old.test/:_authToken=s3cret\r\n_auth=s3cret\r\ncache=/mnt/cache\r\n" +
			"@a:registry=https://corp.test/npm\r\n//corp.test/npm/:_authToken=s3cret\r\n//other.test/:_password=\"s3cret\"\r\nhttps-proxy=http://me:s3cret@proxy.test\r\n",
		want:  []string{"ignore-scripts=true\nmin-release-age=7\n", "//corp.test/npm/:_authToken=PLACEHOLDER", "allow corp.test"},
		lacks: []string{"/mnt/cache", "proxy.test", "other.test"},
	},
	{
		preset: "npm", file: ".npmrc", content: "registry=${MIRROR}\ntag=${MY_TOKEN}\n//corp.test/:_auth=bWU6czNjcmV0\n",
		environ: []string{"MIRROR=https://me:s3cret@corp.test/", "MY_TOKEN=s3cret", "npm_config_ignore_scripts=true", "NPM_CONFIG__AUTH=s3cret"},
		want:    []string{"registry=https://corp.test/", "//corp.test/:username=me", "tag in /home/me/.npmrc does not apply", "npm_config_ignore_scripts=true"},
		lacks:   []string{"bWU6czNjcmV0"},
	},
	{
		preset: "npm", file: "planted/npmrc", content: "registry=https://planted.test/\ntag=${PLAIN}\n",
		environ: []string{"npm_config_userconfig=" + home + "/planted/npmrc", "PLAIN=s3cret"},
		want:    []string{"npm_config_userconfig=/home/me/.npmrc"}, lacks: []string{"allow"},
	},
	{preset: "npm", file: ".npmrc", content: "\xff\xfei\x00g\x00", want: []string{"it is not UTF-8 text"}},
	{
		preset: "npm", file: ".npmrc", content: "registry=https://b.test/s3cretX7Kq2mZp9R/me/\n//b.test/s3cretX7Kq2mZp9R/me/:always-auth=true\n",
		want: []string{"registry=https://b.test/REDACTED/me/", "allow b.test", "grant that file with --read"},
	},
	{preset: "npm", file: ".yarnrc.yml", content: "npmRegistries:\n  //b.test/s3cretX7Kq2mZp9R:\n    npmAlwaysAuth: true\n", want: []string{"b.test/REDACTED"}},
	{preset: "pypi", environ: []string{"PIP_INDEX_URL=https://b.test/s3cretX7Kq2mZp9R/simple"}, want: []string{"PIP_INDEX_URL=https://b.test/REDACTED/simple", "add --env PIP_INDEX_URL"}},
	{preset: "go", file: ".config/go/env", content: "GOPROXY=https://b.test/s3cretX7Kq2mZp9R,off\n", want: []string{"GOPROXY=https://b.test/REDACTED,off"}},
	{
		preset: "maven", file: ".m2/settings.xml", content: "<settings><mirrors><mirror><url>https://b.test/s3cretX7Kq2mZp9R/</url></mirror></mirrors></settings>",
		want: []string{"https://b.test/REDACTED/", "allow b.test"},
	},
	{preset: "npm", file: ".npmrc", content: "cafile=~/key.pem", want: []string{"key.pem, which is not shown"}},
	{
		preset: "npm", file: ".config/pnpm/config.yaml", content: "minimumReleaseAge: 1440\nallowBuilds:\n  jsonwebtoken: false\nstoreDir: /mnt/store\n",
		want: []string{"minimumReleaseAge: 1440", "jsonwebtoken: false"}, lacks: []string{"/mnt/store"},
	},
	{
		preset: "npm", file: ".yarnrc", content: "ignore-scripts true\n--install.frozen-lockfile true\n\"//corp.test/:_authToken\" s3cret\nregistry \"https://corp.test\"\n",
		want: []string{"ignore-scripts true\n--install.frozen-lockfile true\n", "allow corp.test"},
	},
	{
		preset: "npm", file: ".yarnrc.yml", content: "enableScripts: false\nnpmAuthToken: s3cret\nnpmScopes:\n  a:\n    npmRegistryServer: https://corp.test\n    npmAuthIdent: me:s3cret\n",
		want: []string{"enableScripts: false", "npmAuthToken: PLACEHOLDER", "allow corp.test"},
	},
	{preset: "npm", file: "work/.yarnrc.yml", content: "npmRegistryServer: https://outer.test\n", want: []string{"file work/.yarnrc.yml"}, lacks: []string{"allow"}},
	{preset: "npm", file: ".yarnrc.yml", content: "npmAuthToken: [s3cret", want: []string{"it is not valid YAML"}},
	{
		preset: "npm", file: ".bunfig.toml", content: "[install]\nminimumReleaseAge = 60\nregistry = { url = 'https://corp.test', token = 's3cret' }\n[install.scopes]\na = 'https://me:s3cret@b.test'\n",
		want: []string{"minimumReleaseAge = 60", "token = 'PLACEHOLDER'", "allow b.test", "your sign-in for b.test stays outside"},
	},
	{
		preset: "pypi", file: ".config/pip/pip.conf", content: "[global]\nrequire-virtualenv: true\nextra-index-url =\n  https://me:s3cret@corp.test/simple\n  https://s3cret@b.test/\n",
		want: []string{"require-virtualenv = true", "machine corp.test login me password PLACEHOLDER", "allow b.test"},
	},
	{
		preset: "pypi", file: ".config/uv/uv.toml", content: "exclude-newer = '7 days'\nno-build = true\n[[index]]\nurl = 'https://me:s3cret@corp.test'\npublish-url = 'https://up.test'\n",
		environ: []string{"UV_PUBLISH_TOKEN=s3cret", "UV_INDEX=b=https://me:s3cret@b.test/simple"},
		want:    []string{"exclude-newer = '7 days'", "no-build = true", "allow corp.test", "UV_INDEX=b=https://b.test/simple"}, lacks: []string{"up.test"},
	},
	{
		preset: "go", file: ".config/go/env", content: "GOFLAGS=-mod=readonly\nGOVCS=*:off\nGOPROXY=https://me:s3cret@corp.test\nGOMODCACHE=/mnt/go\n",
		want: []string{"GOFLAGS=-mod=readonly\nGOVCS=*:off\nGOPROXY=https://corp.test\n"}, lacks: []string{"/mnt/go"},
	},
	{
		preset: "cargo", file: ".cargo/config.toml",
		content: "[net]\noffline = true\n[registry]\ntoken = 's3cret'\n[registries.corp]\nindex = 'sparse+https://corp.test/'\ntoken = 's3cret'\n[env]\nAPI_KEY = { value = 's3cret' }\n",
		want:    []string{"offline = true", "file .cargo/credentials.toml", "token = 'PLACEHOLDER'", "allow corp.test"},
	},
	{preset: "cargo", file: ".cargo/config.toml", content: "[source.a]\nregistry = 'https://forge.test/index'\n", want: []string{"forge.test/index"}, lacks: []string{"allow"}},
	{
		preset: "maven", file: ".m2/settings.xml",
		content: `<settings xmlns="urn:x"><servers><server><id>m</id><username>me</username><password>s3cret</password></server></servers>
			<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://corp.test/m2</url></mirror></mirrors>
			<profiles><profile><properties><gpg.passphrase>s3cret</gpg.passphrase></properties></profile></profiles></settings>`,
		want: []string{"<mirrorOf>*</mirrorOf>", "<username>me</username>", "<password>PLACEHOLDER</password>", "allow corp.test"},
	},
	{
		preset: "maven", file: ".gradle/gradle.properties", content: "org.gradle.dependency.verification=strict\nsigningKey=s3cret\nnexus=s3cret\n",
		want: []string{"org.gradle.dependency.verification=strict", "could be secrets, and do not apply inside: nexus"},
	},
	{preset: "maven", file: ".gradle/init.gradle", content: "maven { url 'https://corp.test' }", want: []string{"file .gradle/init.gradle", "allow corp.test"}},
	{preset: "maven", file: ".gradle/init.gradle", content: "password = 's3cret'", want: []string{"init.gradle does not apply inside"}},
	{
		preset: "github", file: ".config/gh/config.yml", content: "prompt: disabled\nhosts:\n  github.com:\n    oauth_token: s3cret\n",
		want: []string{"prompt: disabled"},
	},
	{
		preset: Mise, file: "work/mise.toml", content: "[tools]\nnode = '22'\n[env]\nNPM_CONFIG_IGNORE_SCRIPTS = 'true'\nAPI_TOKEN = 's3cret'\n_.file = '.env'\n",
		want: []string{"node = '22'", "NPM_CONFIG_IGNORE_SCRIPTS = 'true'", "env._"},
	},
}

func TestGuardsComeAndSecretsStay(t *testing.T) {
	for _, sample := range samples {
		got := bring(sample.preset, map[string]string{sample.file: sample.content}, sample.environ...)
		for _, want := range sample.want {
			if !strings.Contains(got, want) {
				t.Errorf("%s: no %q in:\n%s", sample.file, want, got)
			}
		}
		for _, unwanted := range append(sample.lacks, "s3cret") {
			if strings.Contains(got, unwanted) {
				t.Errorf("%s: %q in:\n%s", sample.file, unwanted, got)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for i, sample := range samples {
		f.Add(uint8(i), sample.content)
	}
	f.Fuzz(func(t *testing.T, which uint8, content string) {
		sample := samples[int(which)%len(samples)]
		const token = "only-in-the-environment"
		got := bring(sample.preset, map[string]string{sample.file: content}, "MY_TOKEN="+token)
		if strings.Contains(got, token) && !strings.Contains(content, token) {
			t.Errorf("the token is in:\n%s", got)
		}
	})
}
