package ocihook

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// stored is podman's record of a container. The hook cannot ask podman, which holds the container's lock meanwhile.
type stored struct {
	ID, Image string
	Names     []string
	imagesDir string
}

// findStored returns a record with only the id for a bundle that is not at STORE/DRIVER-containers/ID/userdata.
func findStored(now state) (stored, error) {
	containersDir := filepath.Dir(filepath.Dir(filepath.Clean(now.Bundle)))
	driverPath, isInStore := strings.CutSuffix(containersDir, "-containers")
	if !isInStore || filepath.Base(now.Bundle) != "userdata" {
		return stored{ID: now.ID}, nil
	}
	for _, list := range []string{"containers.json", "volatile-containers.json"} {
		var records []stored
		if err := readJSON(filepath.Join(containersDir, list), &records); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return stored{}, err
		}
		if i := slices.IndexFunc(records, func(record stored) bool { return record.ID == now.ID }); i >= 0 {
			records[i].imagesDir = driverPath + "-images"
			return records[i], nil
		}
	}
	return stored{}, fmt.Errorf("%s does not list the container, %s", containersDir, imageUnknown)
}

const imageUnknown = "so the annotation may be the image's own; filter this container with egressbox attach --pid"

func (s stored) name() string {
	if len(s.Names) > 0 {
		return s.Names[0]
	}
	return fmt.Sprintf("%.12s", s.ID)
}

// checkImage keeps an image from choosing a profile. podman 4.3 passes an image's annotations off as the
// user's, and the filter would then give a way out to a container that was started with --network none.
func (s stored) checkImage() error {
	if s.Image == "" {
		return nil
	}
	dir := filepath.Join(s.imagesDir, s.Image)
	files, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("the image is not in %s, %s", s.imagesDir, imageUnknown)
	}
	// An image can have several manifests, under encoded names, among files that are not JSON.
	for _, file := range files {
		var manifest struct{ Annotations map[string]any }
		if _, isUnread := errors.AsType[*fs.PathError](readJSON(filepath.Join(dir, file.Name()), &manifest)); isUnread {
			return fmt.Errorf("%s cannot be read, %s", dir, imageUnknown)
		}
		if _, has := manifest.Annotations[profileAnnotation]; has {
			return fmt.Errorf("the image itself has the annotation %s, and only you may choose a profile; use an image without it", profileAnnotation)
		}
	}
	return nil
}
