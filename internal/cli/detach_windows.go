package cli

import (
	"errors"
	"os"
	"syscall"
)

var errNoStaying = errors.New("on Windows no sandbox can stay; use WSL 2")

func startOwner() (int, error)         { return 0, errNoStaying }
func leaveCaller() error               { return errNoStaying }
func unheededSignals(bool) []os.Signal { return []os.Signal{syscall.SIGPIPE} }

func continueProcess(int)                      {}
func named(*os.File, string) (*os.File, error) { return nil, errNoStaying }
