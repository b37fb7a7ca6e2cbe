package main

import (
	"fmt"
	"slices"
	"time"
)

// A table is a group of rows with the same contestants. Its value is its heading.
type table string

const (
	startTable   table = "Start-up"
	trafficTable table = "Traffic and memory"
	stayingTable table = "Sandboxes that stay"
	growthTable  table = "Ten times the work"
)

// A figure is a line of a table.
type figure struct{ id, label string }

// A measurement takes one sample of each of its row's figures. It may leave out the last ones.
type measurement func(*bench, contestant) ([]float64, error)

type row struct {
	name    string
	table   table
	figures []figure
	measure measurement
	// isSlow gives all one round only, and isSlowForPeers them.
	isSlow, isSlowForPeers bool
	suits                  func(contestant) bool
}

// allRows divides every count by divisor.
func allRows(divisor int) []row {
	files, idle, tunnels, clients := 200_000/divisor, 1000/divisor, 5000/divisor, 1000/divisor
	entries, grants := 300/divisor, 1000/divisor
	start := func(name, label string, measure measurement) row {
		return row{name: name, table: startTable, figures: []figure{{name, label}}, measure: measure, suits: func(c contestant) bool { return c.starts }}
	}
	traffic := func(name, label string, measure measurement) row {
		return row{name: name, table: trafficTable, figures: []figure{{name, label}}, measure: measure, suits: func(c contestant) bool { return c.carries }}
	}
	crowded := func(name, label string, measure measurement) row {
		r := start(name, label, measure)
		r.suits = func(c contestant) bool { return c.starts && c.isOurs() }
		return r
	}
	// A stream's or a connection's row also gives the tool's processor time.
	stream := func(name, label string, measure measurement) row {
		r := traffic(name, label+", MiB/s", measure)
		r.figures = append(r.figures, figure{name + " processor", "– processor time, ms for each GiB"})
		return r
	}
	connections := traffic("connections", fmt.Sprintf("New connections, %d at a time, per second", atOnce), rateOf(connect, 0, timesEach))
	connections.figures = append(connections.figures, figure{"connections processor", "– processor time, µs for each"})
	intercepted := func(name, version string, work load) row {
		r := stream(name, "One download from an intercepted host, "+version, interceptedRate(work))
		r.suits = contestant.isOursOrDirect
		return r
	}
	packages := 300 / divisor
	npm := traffic("npm", fmt.Sprintf("`npm install` of %d packages, ms", packages), npmInstall(packages))
	npm.suits = contestant.isOursOrDirect
	attachedToo := func(r row) row {
		r.suits = func(c contestant) bool { return c.carries || c.way != "" }
		return r
	}
	gateway := traffic("clients", fmt.Sprintf("PSS with %d clients, MiB", clients), memoryWithClients(clients))
	gateway.suits = func(c contestant) bool { return c.way == asGateway }
	memory := func(name, label string, tunnels int) row {
		r := traffic(name, label, memoryWith(tunnels))
		r.figures = append(r.figures, figure{name + " heap", "– without the pages of files"})
		r.isSlowForPeers, r.suits = true, func(c contestant) bool { return c.carries && c.program != "" }
		return r
	}
	return slices.Concat([]row{
		start("start", "`true` in an empty project, ms", startIn(0)),
		start("start-big", fmt.Sprintf("`true` in a project of %d files, ms", files), startIn(files)),
		crowded("start-path", fmt.Sprintf("`true` with %d entries on PATH, ms", entries), startWithPath(entries)),
		crowded("start-grants", fmt.Sprintf("`true` with %d grants, ms", grants), startWithGrants(grants)),
		attachedToo(stream("stream", "One stream down", rateOf(download, 0, inBytes))),
		traffic("stream-idle", fmt.Sprintf("One stream beside %d idle tunnels, MiB/s", idle), rateOf(download, idle, inBytes)),
		stream("upload", "One stream up", rateOf(upload, 0, inBytes)),
		stream("streams", fmt.Sprintf("%d streams down", atOnce), rateOf(downloadMany, 0, inBytes)),
		intercepted("intercepted", "HTTP/1.1", fetchHTTP1),
		intercepted("intercepted-h2", "HTTP/2", fetchHTTP2),
		attachedToo(connections),
		npm,
		traffic("http", fmt.Sprintf("Small keep-alive HTTP requests, %d at a time, per second", atOnce), rateOf(request, 0, timesEach)),
		memory("memory", "PSS when idle, MiB", 0),
		memory("memory-tunnels", fmt.Sprintf("PSS with %d tunnels, MiB", tunnels), tunnels),
		gateway,
	}, stayingRows(divisor), growthRows(divisor))
}

func milliseconds(since time.Time) float64 { return time.Since(since).Seconds() * 1000 }
