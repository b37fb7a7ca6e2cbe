package config

import (
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/policy"
)

func requestRuleShape() shape[RequestRule] {
	return refined(record(
		required("host", ruleShape(policy.ParseDenyRule), func(r *RequestRule) *policy.Rule { return &r.Host }),
		optional("methods", listOf(parsed(parseMethod)), func(r *RequestRule) *[]string { return &r.Methods }),
		optional("path", parsed(parseRequestPath), func(r *RequestRule) *string { return &r.Path }),
		required("decision", choiceShape(), func(r *RequestRule) *Choice { return &r.Decision }),
	), func(n node, rule RequestRule) (RequestRule, error) {
		if partsOf(rule.Host).name == "*" {
			return rule, n.errorf(`"*" would intercept every host; name one, such as "api.example.com"`)
		}
		rule.Source = n.source()
		return rule, nil
	})
}

func commandRuleShape() shape[CommandRule] {
	return refined(record(
		required("prefix", filled(listOf(someText())), func(r *CommandRule) *[]string { return &r.Prefix }),
		required("decision", choiceShape(), func(r *CommandRule) *Choice { return &r.Decision }),
		optional("outside", boolean(), func(r *CommandRule) *bool { return &r.Outside }),
	), func(n node, rule CommandRule) (CommandRule, error) {
		if program := rule.Prefix[0]; strings.Contains(program, " ") && !strings.HasPrefix(program, "/") {
			return rule, n.errorf(`a prefix takes a string for each word, such as ["git", "push"]`)
		}
		rule.Source = n.source()
		return rule, nil
	})
}

func credentialShape() shape[Credential] {
	return refined(record(
		required("env", checkedText(checkVariableName), func(c *Credential) *string { return &c.Env }),
		required("hosts", filled(listOf(ruleShape(policy.ParseAllowRule))), func(c *Credential) *[]policy.Rule { return &c.Hosts }),
		required("from", secretSourceShape(), func(c *Credential) *SecretSource { return &c.From }),
	), func(n node, credential Credential) (Credential, error) {
		credential.Source = n.source()
		return credential, nil
	})
}

func secretSourceShape() shape[SecretSource] {
	return refined(record(
		optional("env", checkedText(checkVariableName), func(s *SecretSource) *string { return &s.Env }),
		optional("file", hostFileShape(someText()), func(s *SecretSource) *string { return &s.File }),
		optional("command", filled(hostCommandShape()), func(s *SecretSource) *[]string { return &s.Command }),
		optional("githubApp", githubAppShape(), func(s *SecretSource) **GitHubApp { return &s.GitHubApp }),
	), func(n node, source SecretSource) (SecretSource, error) {
		if members, _ := n.members(); len(members) != 1 {
			return source, n.errorf("give exactly one of env, file, command and githubApp")
		}
		return source, nil
	})
}

func githubAppShape() shape[*GitHubApp] {
	id := shape[string]{schema: eitherType("integer", "string"), read: func(n node) (string, error) {
		if _, err := strconv.ParseUint(n.literal(), 10, 63); err == nil {
			return n.literal(), nil
		}
		return someText().read(n)
	}}
	number := refined(id, func(n node, text string) (int64, error) {
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil || value <= 0 {
			return 0, n.errorf("expected a whole number above zero")
		}
		return value, nil
	})
	return refined(record(
		required("appId", id, func(a *GitHubApp) *string { return &a.AppID }),
		required("installationId", number, func(a *GitHubApp) *int64 { return &a.InstallationID }),
		required("privateKeyFile", hostFileShape(someText()), func(a *GitHubApp) *string { return &a.PrivateKeyFile }),
	), func(_ node, app GitHubApp) (*GitHubApp, error) { return &app, nil })
}

func authorityShape() shape[Authority] {
	return record(
		required("certificateFile", hostFileShape(someText()), func(a *Authority) *string { return &a.CertificateFile }),
		required("keyFile", hostFileShape(someText()), func(a *Authority) *string { return &a.KeyFile }),
	)
}
