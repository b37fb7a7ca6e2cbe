package terminal

import "os"

func openRelay(*[3]*os.File) (Relay, error) { return noRelay{}, nil }
