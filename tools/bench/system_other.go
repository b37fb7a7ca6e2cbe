//go:build !linux

package main

import "errors"

var errNeedsLinux = errors.New("the benchmark needs Linux")

func keepOuterProc() error         { return errNeedsLinux }
func outerPid(int) (string, error) { return "", errNeedsLinux }
func prepareNetwork() error        { return errNeedsLinux }
