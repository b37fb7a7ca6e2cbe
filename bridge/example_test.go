package bridge_test

import (
	"fmt"
	"log"

	"github.com/egressbox/egressbox/bridge"
)

func ExampleLoopback() {
	network, err := bridge.Loopback()
	if err != nil {
		log.Fatal(err)
	}
	defer network.Close()
	fmt.Println(network.ProxyAddr.Addr(), network.HasOwnLoopback(), len(network.Captured))
	// Output: 127.0.0.1 false 0
}
