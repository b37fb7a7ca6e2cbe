package sandbox

import (
	"fmt"
	"testing"
)

func TestScratchFoldersCanBeReadAfterTheEnd(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		options := Options{Backend: backend}
		var mounts []Mount
		for i := range foldersPerMessage + 1 {
			path := fmt.Sprint("/scratch/", i)
			mounts, options.OpenFolders = append(mounts, Mount{Kind: Scratch, Path: path}), append(options.OpenFolders, path)
		}
		box, output := begin(t, shellPlan(`for folder in /scratch/*; do echo -n $folder >$folder/name; done`, mounts...), options)
		wantOutput(t, output, "")
		box.Wait()
		for _, path := range options.OpenFolders {
			name, err := box.Folders[path].ReadFile("name")
			if must(t, err); string(name) != path {
				t.Errorf("%s holds %q", path, name)
			}
			must(t, box.Folders[path].Close())
		}
	})
}
