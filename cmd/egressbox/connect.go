package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/pflag"
	socks "golang.org/x/net/proxy"

	"github.com/egressbox/egressbox/internal/relay"
)

func connectCommand() command {
	return command{
		name: "connect", summary: "Inside a run, join standard input and output to a host, as ssh's ProxyCommand", forms: []string{"HOST PORT"},
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				if len(args) != 2 {
					return 0, usagef("give a host and a port")
				}
				if port, err := strconv.ParseUint(args[1], 10, 16); err != nil || port == 0 {
					return 0, usagef("%q is not a port from 1 to 65535", args[1])
				}
				return 0, connect(os.Getenv("EGRESSBOX_SOCKS"), net.JoinHostPort(args[0], args[1]), os.Stdin, os.Stdout)
			}
		},
	}
}

// connect returns once the far side has finished, whether or not the input has.
func connect(proxyURL, target string, in io.Reader, out io.Writer) error {
	address, err := url.Parse(proxyURL)
	if err != nil || address.Scheme != "socks5h" {
		// The value is not shown, since it holds a password.
		return errors.New("EGRESSBOX_SOCKS does not name a run's proxy; connect works only inside `egressbox run`")
	}
	dialer, err := socks.FromURL(address, socks.Direct)
	if err != nil {
		return err
	}
	conn, err := dialer.Dial("tcp", target)
	if err != nil {
		return fmt.Errorf("cannot connect to %s: %w; to see whether it is allowed, run outside: egressbox explain %[1]s", target, errors.Unwrap(err))
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, in) // a broken connection fails the other direction too
		relay.CloseWrite(conn)
	}()
	_, err = io.Copy(out, conn)
	return err
}
