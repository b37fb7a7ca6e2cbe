package fileview

import "errors"

// No sandbox runs on Windows, so no view is prepared there.

func identify(string) (folderID, error) { return folderID{}, errors.ErrUnsupported }
