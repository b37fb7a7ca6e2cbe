// Package testattach makes containers from plain namespaces inside package
// testnet's network, and runs egressbox attach on them in each way.
package testattach
