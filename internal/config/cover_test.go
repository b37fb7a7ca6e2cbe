package config

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestCoverIndexKnowsStars(t *testing.T) {
	var all []policy.Rule
	for label := range strings.FieldsSeq("a ab aba * a* *a a*a ab* *ba") {
		for form := range strings.FieldsSeq("L.d.test a.L.d.test *.L.d.test *.a.L.d.test L.a.d.test") {
			all = append(all, rule(t, strings.Replace(form, "L", label, 1)))
		}
	}
	for i, held := range all {
		index := newCoverIndex(all[i : i+1])
		for _, wanted := range all {
			if _, found := index.covering(wanted); found != held.Covers(wanted) {
				t.Errorf("%s in %s: found is %t", wanted, held, found)
			}
		}
	}
}
