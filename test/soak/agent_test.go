//go:build soak && linux

package soak

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// agentArgument makes the test binary the program inside a sandbox.
const agentArgument = "soak-agent"

type verb string

const (
	hold    verb = "hold"    // open the lasting tunnel to an echo server
	ping    verb = "ping"    // check that it still works
	connect verb = "connect" // CONNECT, and keep what opens
	get     verb = "get"     // a plain HTTP request
	lookUp  verb = "look-up"
	silent  verb = "silent"  // send half a request to the proxy, and keep the connection
	release verb = "release" // close all that was kept, but the lasting tunnel
)

// An order has the agent do one thing Count times. # in Target stands for a fresh number.
type order struct {
	Verb     verb
	Target   string
	Count    int
	Parallel int
	// GiveUp is how long the agent waits for each. The default is patience.
	GiveUp time.Duration
}

// A tally counts outcomes: "ok", an HTTP status, a DNS code, "reset", "gave up" or an error's text.
type tally map[string]int

type agent struct {
	proxy   string // empty in a network that egressbox is attached to
	lasting net.Conn
	serial  int

	mu   sync.Mutex
	kept []net.Conn
}

// runAgent answers each order on standard input with a numbered line.
func runAgent() {
	a := &agent{proxy: strings.TrimSuffix(strings.TrimPrefix(os.Getenv("HTTP_PROXY"), "http://"), "/")}
	for decoder, number := json.NewDecoder(os.Stdin), 1; ; number++ {
		var next order
		if decoder.Decode(&next) != nil {
			return
		}
		encoded, _ := json.Marshal(a.carryOut(next))
		fmt.Printf("tally %d %s end %d.\n", number, encoded, number)
	}
}

func (a *agent) carryOut(o order) tally {
	outcomes, turns := tally{}, make(chan struct{}, o.Parallel)
	var running sync.WaitGroup
	for range o.Count {
		a.serial++
		target := strings.ReplaceAll(o.Target, "#", strconv.Itoa(a.serial))
		turns <- struct{}{}
		running.Go(func() {
			outcome, err := a.once(o.Verb, target, time.Now().Add(o.GiveUp))
			if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
				outcome = "gave up"
			} else if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
				outcome = "reset"
			} else if err != nil {
				outcome = err.Error()
			}
			<-turns
			a.mu.Lock()
			defer a.mu.Unlock()
			outcomes[outcome]++
		})
	}
	running.Wait()
	return outcomes
}

func (a *agent) once(what verb, target string, deadline time.Time) (string, error) {
	switch what {
	case ping:
		_ = a.lasting.SetDeadline(deadline)
		return "ok", echo(a.lasting)
	case release:
		for _, conn := range a.kept {
			conn.Close()
		}
		a.kept = nil
		return "ok", nil
	case lookUp:
		client := dns.Client{Timeout: time.Until(deadline)}
		reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(target+".", dns.TypeA), a.resolver())
		if err != nil {
			return "", err
		}
		return dns.RcodeToString[reply.Rcode], nil
	default:
		return a.open(what, target, deadline)
	}
}

func echo(conn net.Conn) error {
	if _, err := conn.Write([]byte{0}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func (a *agent) resolver() string {
	if a.proxy == "" {
		return testnet.ResolverIPv4.String() + ":53"
	}
	return "127.0.0.1:53"
}

func (a *agent) open(what verb, target string, deadline time.Time) (outcome string, err error) {
	address, url := cmp.Or(a.proxy, target), "http://"+target+"/"
	if a.proxy == "" && what == get {
		address, url = target+":80", "/"
	}
	conn, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", address)
	if err != nil {
		return "", err
	}
	_ = conn.SetDeadline(deadline)
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		switch {
		case what == hold:
			a.lasting = conn
		case what == silent, what == connect && outcome == "200":
			a.kept = append(a.kept, conn)
		default:
			conn.Close()
		}
	}()
	request := "CONNECT " + target + " HTTP/1.1\r\n\r\n"
	if what == silent {
		_, err = fmt.Fprint(conn, "CONNECT ")
		return "ok", err
	}
	if what == get {
		request = "GET " + url + " HTTP/1.1\r\nHost: " + target + "\r\n\r\n"
	} else if a.proxy == "" {
		return "200", echo(conn)
	}
	if _, err := fmt.Fprint(conn, request); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return strconv.Itoa(response.StatusCode), nil
}
