package output

import "os"

// No deadline ever passes on a pipe here.
func readWaiting(*os.File, []byte) (length int, isHeld bool) { return 0, false }
