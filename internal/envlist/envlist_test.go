package envlist

import (
	"slices"
	"testing"
)

func TestGet(t *testing.T) {
	environ := []string{"A=first", "A=last=one", "AB=longer", "B", "C=set", "C="}
	for name, want := range map[string]string{"A": "last=one", "AB": "longer", "B": "", "C": "", "a": ""} {
		if got := Get(environ, name); got != want {
			t.Errorf("%s is %q, not %q", name, got, want)
		}
	}
}

func TestFromMapSortsByName(t *testing.T) {
	if got := FromMap(map[string]string{"A1": "x", "A": "y"}); !slices.Equal(got, []string{"A=y", "A1=x"}) {
		t.Error(got)
	}
}

func TestWithReplacesEveryValueOfOneName(t *testing.T) {
	if got := With([]string{"A=1", "AB=2", "A=3", "a=4"}, "A", "new"); !slices.Equal(got, []string{"AB=2", "a=4", "A=new"}) {
		t.Error(got)
	}
}
