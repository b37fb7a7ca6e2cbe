package proxy

import (
	"bytes"
	"testing"
)

// FuzzProxyPort sends bytes to the proxy port, where only allowed.test may be reached.
func FuzzProxyPort(f *testing.F) {
	for _, seed := range []string{
		connectTo("allowed.test:443") + hello("denied.test", 100), connectTo("allowed.test:80") + get("/", "denied.test"),
		socksTo("allowed.test", 7) + "x", "\x05\x01\x02\x01\x01u\x01p\x05\x01\x00\x04", get("http://denied.test/", "allowed.test"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		w := newWorld(t, tcpOrigin(t, echo))
		w.setRules("allowed.test")
		w.dial().send(string(data)).closeWrite().rest()
		for _, name := range recorded(w, &w.lookups) {
			equal(t, "look-up", name, "allowed.test.")
		}
		equal(t, "notices of a panic", len(recorded(w, &w.notices)), 0)
	})
}

func FuzzSOCKSMessage(f *testing.F) {
	f.Add(socksReply(socksSucceeded))
	f.Add([]byte(socksTo("::1", 80)[3:]))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := &peer{pending: append(bytes.Clone(data), make([]byte, 300)...)}
		size := len(whole.pending)
		code, authority, err := readSOCKSMessage(whole)
		if err != nil {
			return
		}
		// A message must need no byte beyond those that it took.
		exact := &peer{pending: append(bytes.Clone(data), make([]byte, 300)...)[:size-len(whole.pending)]}
		again, same, _ := readSOCKSMessage(exact)
		equal(t, "code", again, code)
		equal(t, "authority", same, authority)
	})
}
