package drain

import (
	"encoding/base64"
	"testing"
)

func TestOwnPodFromItsToken(t *testing.T) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"kubernetes.io": {"namespace": "ops", "pod": {"name": "drainer"}}}`))
	for token, want := range map[string]string{"head." + claims + ".signature": "ops/drainer", "": "/", "a.b.c": "/"} {
		if got := podOfToken(token).String(); got != want {
			t.Errorf("%q: got %s, want %s", token, got, want)
		}
	}
}
