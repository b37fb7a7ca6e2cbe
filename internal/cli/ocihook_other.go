//go:build !linux

package cli

import "errors"

// OCIHook fails.
func OCIHook(AttachOptions) (int, error) {
	return 0, errors.New("the hook works only on Linux; install it inside the virtual machine that holds the containers")
}
