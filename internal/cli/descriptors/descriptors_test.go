package descriptors

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyAWholeArgumentIsAPath(t *testing.T) {
	for arg, want := range map[string]int{
		"/dev/fd/63": 63, "/proc/self/fd/11": 11, "--file=/dev/fd/63": 63, "-f/dev/fd/5": 5, "@/dev/fd/5": 5, "if=/dev/fd/5": 5,
		"cat /dev/fd/7": 0, "cat</dev/fd/7": 0, "-x;cat -f/dev/fd/7": 0, "/tmp/dev/fd/7": 0, "a/dev/fd/7": 0, "/dev/fd/7/x": 0, "/dev/fd/+7": 0, "/dev/fd/": 0,
	} {
		if got, _ := asPath(arg); got != want {
			t.Errorf("%q names %d, want %d", arg, got, want)
		}
	}
}

func TestPlaceTakesOnlyRisingNumbers(t *testing.T) {
	files := []*os.File{os.Stdin, os.Stdout}
	set, err := Place([]int{3, 6}, files)
	if numbers, got := set.Split(); err != nil || len(set) != 4 || !slices.Equal(numbers, []int{3, 6}) || !slices.Equal(got, files) {
		t.Errorf("got %v, %v", set, err)
	}
	for _, numbers := range [][]int{{3}, {2, 3}, {4, 4}, {5, 4}, {3, 1 << 30}} {
		if _, err := Place(numbers, files); err == nil {
			t.Errorf("%v was taken", numbers)
		}
	}
}
