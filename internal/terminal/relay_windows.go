package terminal

import "os"

func openRelay(*[3]*os.File, PtySource) (Relay, error) { return noRelay{}, nil }
