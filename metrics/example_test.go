package metrics_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/policy"
)

func Example() {
	collector := metrics.New("1.0.0")
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector) // serve it with promhttp.HandlerFor

	host, err := policy.ParseHost("example.com")
	if err != nil {
		log.Fatal(err)
	}
	collector.Record(policy.Event{Via: policy.ViaConnect, Host: host, Port: 443, Verdict: policy.Block(policy.ReasonNotListed)})

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "egressbox_blocked_total" {
			first := family.GetMetric()[0]
			fmt.Println(first.GetLabel()[0].GetValue(), first.GetCounter().GetValue())
		}
	}
	// Output: example.com 1
}
