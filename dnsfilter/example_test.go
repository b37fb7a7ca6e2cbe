package dnsfilter_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/egressbox/egressbox/dnsfilter"
	"github.com/egressbox/egressbox/policy"
)

func Example() {
	// With no rules every name is undecided: it gets an address, and no resolver hears of it.
	filter := dnsfilter.New(dnsfilter.Options{Decider: policy.Compile(policy.Settings{})})
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = filter.ServeUDP(conn) }()

	client := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
	addrs, err := client.LookupNetIP(context.Background(), "ip4", "example.com.")
	if err != nil {
		log.Fatal(err)
	}
	host, _ := filter.NameOf(addrs[0])
	fmt.Println(addrs[0], "is", host)
	_ = filter.Close()
	// Output: 198.18.0.2 is example.com
}
