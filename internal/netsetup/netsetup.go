// Package netsetup configures a Linux network namespace through sockets that were made inside it.
package netsetup
