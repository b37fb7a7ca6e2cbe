package github

import (
	"encoding/json"
	"strings"
	"testing"
)

func query(text string) Object { return Object{members: map[string]Object{"query": {text: text}}} }

func TestBadJSON(t *testing.T) {
	for _, body := range []string{
		"", "null", "{} {}", `{"a":{"b":1,"\u0062":2}}`, "{\"a\":\"\xff\"}",
		`{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}", `{"a":[` + strings.Repeat("0,", maxJSONValues) + "0]}",
	} {
		if _, err := ParseObject([]byte(body)); err == nil {
			t.Errorf("%.40q was accepted", body)
		}
	}
}

func TestBadGraphQL(t *testing.T) {
	for _, text := range []string{
		"", "mutation{...F}", "mutation{...F} fragment F on M{a} fragment F on M{b}", "{a} #\rmutation{b}",
		"mutation{" + strings.Repeat("a ", maxMutations+1) + "}", "{" + strings.Repeat("a ", maxGraphQLTokens) + "}",
	} {
		if _, err := ClassifyGraphQL(query(text)); err == nil {
			t.Errorf("%.40q was accepted", text)
		}
	}
}

func TestCommitOnBranchMustShowItsTarget(t *testing.T) {
	const branch = `repositoryNameWithOwner:"a/b",branchName:"c"`
	for arguments, unknownRef := range map[string]bool{
		"input:{branch:{" + branch + "}}":                false,
		"input:{branch:{" + branch + `,id:"x"}}`:         true,
		"input:{branch:{" + branch + `,branchName:"d"}}`: true,
		"input:{branch:{" + branch + "}},input:{}":       true,
		"input:$unset": true,
	} {
		writes, err := ClassifyGraphQL(query("mutation{createCommitOnBranch(" + arguments + "){a}}"))
		if err != nil || len(writes) != 1 || writes[0].Action != Push || writes[0].UnknownRef != unknownRef {
			t.Errorf("%s: got %+v, %v", arguments, writes, err)
		}
	}
}

func FuzzParseObject(f *testing.F) {
	f.Add(`{"a":"b","c":[1,{"d":null}],"e":{"f":"g"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		object, err := ParseObject([]byte(body))
		var plain map[string]any
		if err != nil || json.Unmarshal([]byte(body), &plain) != nil {
			return
		}
		for key, value := range plain {
			if text, _ := value.(string); !object.Has(key) || object.Get(key).Text() != text {
				t.Errorf("%q differs from what encoding/json reads", key)
			}
		}
	})
}

func FuzzClassifyGraphQL(f *testing.F) {
	f.Add("query A{a} mutation B{...F} fragment F on M{...F ...{x: createCommitOnBranch(input:{branch:$b}){a}}}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ClassifyGraphQL(query(text)); err != nil {
			return
		}
		writes, err := ClassifyGraphQL(query(text + "\nmutation{mergePullRequest{a}}"))
		if err == nil && (len(writes) == 0 || writes[len(writes)-1].Action != ReviewOrMerge) {
			t.Errorf("a merge hid behind %q", text)
		}
	})
}

func FuzzClassifyREST(f *testing.F) {
	for _, seed := range []string{"repos/a/b", "repos/a/b/git/refs/heads/c", "repositories/1/branches/a/rename", "repos/a/b/releases/1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		writes, err := ClassifyREST("PUT", strings.Split(path, "/"), func() (Object, error) { return Object{}, nil })
		if err == nil && len(writes) == 0 {
			t.Errorf("PUT %s passed for a read", path)
		}
	})
}
